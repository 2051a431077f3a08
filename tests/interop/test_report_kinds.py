"""Every op's report in every kind of file, read back by readers that are not ours."""

import csv
import html
import json
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import openpyxl
import pytest
import torch
from conftest import BINARY
from safetensors.torch import save_file

UNET, VAE, CLIP = "model.diffusion_model.w", "first_stage_model.w", "cond_stage_model.transformer.text_model.w"


class Case(NamedTuple):
    arguments: str
    in_json: dict  # some members of one object, at any depth
    in_sheet: dict  # some cells of one row
    headline: str
    in_table: str | None = None  # a cell of a table for people
    status: int = 0


def written(name, dtype):
    return {"status": "written", "name": name, "dtype": dtype}


CASES = [
    Case("inspect a", {"name": VAE, "shape": [2]}, {"name": VAE, "shape": "[2]"}, "SD-v1", VAE),
    Case("inspect a b", {"path": "b", "parameters": 7}, {"path": "b", "parameters": 7}, "2 checkpoints", "b"),
    Case("stats a", {"name": VAE, "mean": 2.5}, {"Layer": VAE, "a mean": 2.5}, "7 values in 3 tensors", VAE),
    Case("diff a b", {"name": VAE, "max_abs": 0.5}, {"name": VAE, "max_abs": 0.5}, "1 of 3", VAE),
    Case("fingerprint a", {"name": CLIP, "sigmoid_sum": 0}, {"name": CLIP, "sigmoid_sum": 0}, "g1:", CLIP),
    Case("fingerprint a b", {"path": "b"}, {"path": "b"}, "2 checkpoints, all different", "b"),
    Case("audit a bad", {"first_bad": "bad"}, {"rule": "non_finite", "tensor": VAE}, "roll back to a", VAE, 1),
    Case("lineage one again", {"kind": "duplicate"}, {"kind": "duplicate", "rel_l2": 0}, "2 models in 1 family"),
    Case("delta a b --exclude model.* -o o.pt", {"diffed": [CLIP, VAE]}, written(VAE, "F32"), "o.pt: 2 tensors"),
    Case("delta a b --exact -o o.safetensors", {"written": 3}, {"name": VAE}, "o.safetensors: 3 tensors"),
    Case("apply a b -o o.pt", {"written": 3}, written(VAE, "F32"), "o.pt: 3 tensors"),
    Case("cast a --dtype bf16 -o o.pt", {"written": 3}, written(VAE, "BF16"), "o.pt: 3 tensors"),
    Case("merge a b -o o/", {"merged": 3}, written(VAE, "F32"), "o/: 3 tensors", "model.safetensors"),
    Case("delta zero one --rank 1 -o o.pt", {"name": "m", "rank": 1}, written("lora_unet_m.alpha", "F32"), "o.pt", "m"),
    Case("prune junk --force -o o.pt", {"removed": ["x"]}, written(VAE, "F16"), "o.pt: 3 tensors", "x"),
    Case("extract a --component vae -o o.pt", {"written": 1}, written("w", "F32"), "o.pt: 1 tensor"),
    Case("replace a b --component vae -o o.pt", {"replaced": [VAE]}, written(VAE, "F32"), "o.pt: 3 tensors", VAE),
    Case("remove a --component vae -o o.pt", {"removed": [VAE]}, written(UNET, "F32"), "o.pt: 2 tensors", VAE),
    Case("transplant a junk -o o.pt", {"dropped": ["x"]}, written(VAE, "F32"), "o.pt: 3 tensors", "x"),
]


@pytest.fixture
def models(gpudiff):
    """Stable Diffusion in miniature, by way of --tables."""
    Path("tables").mkdir()
    for table, size in (("UNET", 4), ("VAE", 2), ("CLIP", 1)):
        Path(f"tables/{table}-v1-SD.txt").write_text(f"w [{size}]")
    a = {UNET: torch.ones(4), VAE: torch.tensor([1.0, 4.0]), CLIP: torch.zeros(1)}
    save_file(a, "a")
    save_file(a | {VAE: torch.tensor([1.0, 4.5])}, "b")
    save_file(a | {VAE: torch.tensor([1.0, torch.nan])}, "bad")
    save_file(a | {"x": torch.ones(1)}, "junk")
    save_file({"m.weight": torch.zeros(2, 2)}, "zero")
    save_file({"m.weight": torch.ones(2, 2)}, "one")
    torch.save({"m.weight": torch.ones(2, 2)}, "again")


def objects_in(node):
    if isinstance(node, dict):
        yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from objects_in(child)


def typed(cell):
    try:
        return float(cell)
    except ValueError:
        return cell or None


def test_the_cases_name_every_op():
    usage = subprocess.run([BINARY, "--help"], capture_output=True, text=True, check=True).stdout
    takes_inputs = re.findall(r"^  gpudiff ([a-z]+) [A-Z]", usage, re.MULTILINE)
    assert set(takes_inputs) == {case.arguments.split()[0] for case in CASES}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.arguments)
def test_every_op_writes_every_kind_of_report(gpudiff, models, case):
    reports = [f"--report=r.{kind}" for kind in ("json", "csv", "xlsx", "txt", "html")]
    printed = gpudiff(*case.arguments.split(), "--tables", "tables", *reports, status=case.status)

    assert json.loads(Path("r.json").read_text()) == printed
    assert any(case.in_json.items() <= found.items() for found in objects_in(printed))

    headings, *rows = openpyxl.load_workbook("r.xlsx").active.values
    assert any(case.in_sheet.items() <= dict(zip(headings, row, strict=True)).items() for row in rows)
    with Path("r.csv").open(newline="") as file:
        assert [tuple(map(typed, row)) for row in csv.reader(file)] == [headings, *rows]

    headline, *lines = Path("r.txt").read_text().splitlines()
    assert case.headline in headline
    page = Path("r.html").read_text()
    assert html.unescape(re.search(r"<h1[^>]*>(.*)</h1>", page)[1]) == headline
    tables = json.loads(re.search(r'<script id="data"[^>]*>(.*?)</script>', page, re.DOTALL)[1])["tables"]
    assert all(table["title"] in lines for table in tables)
    if case.in_table:
        assert any(case.in_table in line.split() for line in lines if line.startswith("  "))
        assert any(case.in_table in row for table in tables for row in table["rows"])
