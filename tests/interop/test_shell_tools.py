"""gpudiff under the real git, zsh and a Markdown renderer."""

import os
import re
import subprocess
from pathlib import Path

import torch
from conftest import BINARY
from markdown_it import MarkdownIt
from safetensors.torch import save_file


def git(*arguments):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", f"diff.gpudiff.command={BINARY}"]
    environment = os.environ | {"GIT_CONFIG_GLOBAL": "/dev/null"}
    return subprocess.check_output(["git", *settings, *arguments], text=True, env=environment)


def test_it_is_a_diff_driver_for_new_changed_renamed_and_deleted_files(gpudiff):
    git("init", "-q")
    Path(".gitattributes").write_text("*.safetensors diff=gpudiff\n")
    weights = {"a": torch.randn(500), "b": torch.ones(2)}
    save_file(weights, "-m.safetensors")
    git("add", ".")
    assert "gpudiff -m.safetensors is new" in git("diff", "--cached")
    git("commit", "-qm", "first")
    save_file(weights | {"b": torch.zeros(2)}, "-m.safetensors")
    assert "gpudiff -m.safetensors\nDifferent: 1 of 2" in git("diff")
    Path("-m.safetensors").rename("n.safetensors")
    assert "is deleted" in git("diff")
    git("add", ".")
    assert "-m.safetensors -> n.safetensors\nDifferent: 1 of 2" in git("diff", "--cached", "-M")


def test_zsh_registers_the_completion_and_offers_an_ops_flags(gpudiff):
    script = f"""autoload -U compinit && compinit -u -D && source <({BINARY} completion zsh)
        compadd() {{ print -- $@ }}; words=(gpudiff diff --) PREFIX=-- CURRENT=3; $_comps[gpudiff]"""
    offered = subprocess.check_output(["zsh", "-fc", script], text=True).split()
    assert "--allow-rounding" in offered and "--density" not in offered
    assert "bash or zsh" in subprocess.run([BINARY, "completion", "fish"], capture_output=True, text=True).stderr


def test_names_stay_text_in_markdown(gpudiff):
    names = ["a|b", "`code`", "<img src=x>", "[link](http://example.org)", "@all **bold**", "back\\|slash"]
    for value, path in enumerate(("a.safetensors", "b.safetensors")):
        save_file({name: torch.full((2,), value + 1.0) for name in names}, path)
    gpudiff("diff", "a.safetensors", "b.safetensors", "--report", "changes.md")
    tokens = MarkdownIt().enable("table").parse(Path("changes.md").read_text())
    parts = [child for token in tokens for child in token.children or []]
    assert set(names) <= {part.content for part in parts if part.type == "code_inline"}
    assert all(re.fullmatch(r"[\d.%,e+-]*", part.content) for part in parts if part.type == "text")
