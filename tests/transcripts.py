"""Runs the `console` blocks of a page in a copy of examples. In what they show, `...` stands for any text."""

import os
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def follow(page, scratch):
    """Return how many commands there were."""
    folder = shutil.copytree(ROOT / "examples", scratch / "examples", ignore=shutil.ignore_patterns("out"))
    (scratch / "tests").symlink_to(ROOT / "tests")
    environment = os.environ | {"PATH": f"{ROOT / 'build'}:{os.environ['PATH']}"}
    blocks = re.findall(r"```console\n(.*?)```", page.read_text(), re.DOTALL)
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.MULTILINE)
    for command, shown in steps:
        done = subprocess.run(
            command, shell=True, cwd=folder, env=environment, capture_output=True, text=True, timeout=180, check=False
        )
        pattern = ".*".join(map(re.escape, shown.split("...\n")))
        assert re.fullmatch(pattern, done.stdout, re.DOTALL), f"{command}\n{done.stdout}{done.stderr}"
    return len(steps)
