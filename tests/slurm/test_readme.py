"""Runs the README's transcripts. They are here because the last needs Slurm."""

import os
import re
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_each_command_prints_what_the_readme_shows(tmp_path):
    folder = shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("out"))
    environment = os.environ | {"PATH": f"{ROOT / 'build'}:{os.environ['PATH']}"}
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    steps = re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks), re.MULTILINE)
    assert len(steps) == 5
    for command, shown in steps:
        done = subprocess.run(
            command, shell=True, cwd=folder, env=environment, capture_output=True, text=True, timeout=180, check=False
        )
        pattern = ".*".join(map(re.escape, shown.split("...\n")))
        assert re.fullmatch(pattern, done.stdout, re.DOTALL), done.stdout + done.stderr
