"""A workbook gets each result once, whoever else writes to it."""

import json
import subprocess
from pathlib import Path

import openpyxl
import pytest
import torch
from conftest import BINARY
from safetensors.torch import save_file


@pytest.fixture(autouse=True)
def model(gpudiff):
    save_file({"w": torch.randn(9)}, "a.safetensors")


def column(heading="Layer", path="book.xlsx"):
    headings, *rows = openpyxl.load_workbook(path).active.values
    return [row[headings.index(heading)] for row in rows]


def test_runs_at_once_all_add_their_rows(gpudiff):
    names = [f"layer.{i}" for i in range(2000)]  # Several batches of rows.
    save_file({name: torch.ones(1) for name in names}, "many.safetensors")
    gpudiff("stats", "many.safetensors", "book.xlsx")
    runs = [subprocess.Popen([BINARY, "stats", "a.safetensors", "book.xlsx", "-q"]) for _ in range(16)]
    assert [run.wait() for run in runs] == 16 * [0]
    assert column() == names + 16 * ["w"]
    assert not list(Path().glob(".*"))


@pytest.mark.parametrize("was_killed", [False, True])
def test_resume_adds_no_row_twice(gpudiff, was_killed):
    Path("jobs.json").write_text(json.dumps([{"id": "s", "op": "stats", "inputs": ["a.safetensors", "book.xlsx"]}]))
    gpudiff("--manifest", "jobs.json")
    if was_killed:  # The state is written last.
        Path("gpudiff-out/.gpudiff/s.json").unlink()
    openpyxl.load_workbook("book.xlsx").save("book.xlsx")
    assert gpudiff("--manifest", "jobs.json", "--resume")["jobs"][0]["reused"] != was_killed
    assert column() == ["w"]
    save_file({"w": torch.randn(10)}, "a.safetensors")
    gpudiff("--manifest", "jobs.json", "--resume")
    assert column() == ["w", "w"]


def test_a_resumed_audit_adds_only_what_is_new(gpudiff):
    Path("run").mkdir()
    weight = torch.randn(64)
    for step in (1, 2, 3):
        save_file({"w": weight.add_(torch.randn(64), alpha=1e-3)}, f"run/step-{step}.safetensors")
        for _ in range(2):
            gpudiff("audit", "run", "--resume", "--report", "book.xlsx")
    assert column("checkpoint") == [f"run/step-{step}.safetensors" for step in (1, 2, 3)]


def test_a_link_and_a_retyped_heading_lead_to_the_same_place(gpudiff):
    Path("link.xlsx").symlink_to("book.xlsx")
    gpudiff("stats", "a.safetensors", "link.xlsx")
    book = openpyxl.load_workbook("book.xlsx")
    book.active["B1"] = " LAYER "
    book.save("book.xlsx")
    gpudiff("stats", "a.safetensors", "link.xlsx")
    assert Path("link.xlsx").is_symlink()
    assert column(" LAYER ") == ["w", "w"]
