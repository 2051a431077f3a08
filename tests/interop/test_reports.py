import csv
import html
import json
import re
import subprocess
import sys
from pathlib import Path

import openpyxl
import pytest
import torch
from conftest import ROOT
from safetensors.torch import save_file

AWKWARD = ["=1+1", "+a", "-b", "@c", "</script><img src=x onerror=document.title='owned'>", "é & <b>"]


@pytest.fixture
def models(gpudiff):
    save_file({name: torch.tensor([1.0, 3.0]) for name in AWKWARD}, "a.safetensors")
    save_file({"-b": torch.tensor([5.0]), "only": torch.tensor([7.0])}, "b.safetensors")


def libreoffice_rows(path):
    profile = f"-env:UserInstallation=file://{Path('profile').resolve()}"
    command = [
        "soffice",
        profile,
        "--headless",
        "--convert-to",
        "csv:Text - txt - csv (StarCalc):44,34,76",
        "--outdir",
        "converted",
        path,
    ]
    subprocess.run(command, check=True, capture_output=True)
    return list(csv.DictReader(Path("converted", path).with_suffix(".csv").read_text().splitlines()))


def test_a_new_workbook_has_the_original_layout(gpudiff, models):
    gpudiff("stats", "a.safetensors", "b.safetensors", "new.xlsx", "--report", "new.csv")
    sheet = openpyxl.load_workbook("new.xlsx").active
    headings, *rows = sheet.values
    assert (headings[:4], len(headings)) == (("Index", "Layer", "a.safetensors mean", "a.safetensors std_dev"), 26)
    assert sheet.freeze_panes == "A2"
    assert {row[1]: (row[2], row[14]) for row in rows} == dict.fromkeys(AWKWARD, (2, None)) | {
        "-b": (2, 5),
        "only": (None, 7),
    }
    assert {cell.data_type for cell in sheet["B"]} == {"s"}
    assert {row["Layer"] for row in libreoffice_rows("new.xlsx")} == {*AWKWARD, "only"}
    assert "'=1+1" in {row["Layer"] for row in libreoffice_rows("new.csv")}


def test_an_existing_workbook_is_added_to(gpudiff, models):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in (["My title"], ["Layer", "note", "b.safetensors mean"], ["old", "=C3*2", 21]):
        sheet.append(row)
    sheet["A2"].font = sheet["C4"].font = openpyxl.styles.Font(bold=True)
    book.create_sheet("other")["A1"] = "kept"
    book.save("old.xlsx")
    for _ in range(2):
        gpudiff("stats", "b.safetensors", "old.xlsx")
    book = openpyxl.load_workbook("old.xlsx")
    sheet = book.worksheets[0]
    expected = [("old", "=C3*2", 21, None), *2 * [("-b", None, 5, 0), ("only", None, 7, 1)]]
    assert [row[:4] for row in sheet.values][1:] == [("Layer", "note", "b.safetensors mean", "Index"), *expected]
    assert (sheet["A2"].font.bold, sheet["C4"].font.bold, book["other"]["A1"].value) == (True, True, "kept")
    assert len(libreoffice_rows("old.xlsx")) == 6


def in_browser(page, script):
    """Load a page in headless Chromium, run `script` after it, and return what that returns."""
    probe = f"<script>document.body.dataset.result = JSON.stringify((() => {{ {script} }})());</script>"
    Path("probe.html").write_text(Path(page).read_text() + probe)
    command = [
        "chromium",
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--user-data-dir=profile",
        "--dump-dom",
        "probe.html",
    ]
    dom = subprocess.run(command, check=True, capture_output=True, text=True, timeout=120).stdout
    return json.loads(html.unescape(re.search(r'data-result="([^"]*)"', dom)[1]))


NAMES = "[...document.querySelector('tbody').rows].map(row => row.cells[0].textContent)"


def test_a_page_shows_names_as_text(gpudiff, models):
    gpudiff("stats", "a.safetensors", "--report", "page.html")
    script = f"return [{NAMES}, document.images.length, document.querySelectorAll('td.histogram path').length];"
    assert in_browser("page.html", script) == [sorted(AWKWARD), 0, len(AWKWARD)]


def test_a_page_of_60000_tensors_sorts_and_filters_with_few_rows_in_the_document(gpudiff):
    for name, change in (("a", 0), ("b", 1)):
        save_file({f"layers.{i}.w": torch.tensor([1.0 + change * (i + 1)]) for i in range(60_000)}, name)
    gpudiff("diff", "a", "b", "--report", "page.html")
    script = f"""const first = {NAMES}; document.querySelector('th').click(); const sorted = {NAMES};
        const filter = document.querySelector('input'); filter.value = '.12345.'; filter.oninput();
        return [first.length, first[0], sorted[10], {NAMES}, document.querySelectorAll('rect').length];"""
    assert in_browser("page.html", script) == [100, "layers.59999.w", "layers.10.w", ["layers.12345.w"], 128]


def test_an_audit_page_and_the_index_that_links_to_it(gpudiff):
    Path("jobs.json").write_text(
        json.dumps([{"op": "audit", "inputs": [str(ROOT / "examples/run")], "report": "a #1.html"}])
    )
    gpudiff("--manifest", "jobs.json", status=1)
    script = (
        "return ['h1', 'polyline', 'rect'].map(tag => [...document.querySelectorAll(tag)].map(x => x.textContent));"
    )
    verdict, curves, cells = in_browser("a #1.html", script)
    assert re.fullmatch(r"Bad from .*step-600.*: roll back to .*step-500.*", verdict[0])
    assert curves
    assert any(cell.startswith("layers.1, step-600") for cell in cells)
    assert (
        in_browser("gpudiff-out/index.html", "return document.links[0].getAttribute('href');") == "./../a%20%231.html"
    )


def test_an_audits_page_draws_the_loss_and_puts_each_label_under_its_column(gpudiff):
    weight = torch.randn(32, 32)
    for step, loss in enumerate([2.0, 0.5, -1.0], 1):
        weight = weight + 0.01 * torch.randn(32, 32)
        torch.save({"model": {"layers.0.weight": weight}, "loss": loss}, f"a-rather-long-name-{step}.pt")
    gpudiff("audit", *sorted(Path().glob("*.pt")), "--report", "page.html")
    script = """
        const middle = (node) => { const box = node.getBoundingClientRect(); return box.left + box.width / 2; };
        const map = document.querySelector('svg'), loss = [...document.querySelectorAll('polyline')].at(-1);
        return [[...map.querySelectorAll('rect')].map(middle), [...map.querySelectorAll('[transform]')].map(middle),
                [...loss.points].map((point) => point.y), document.body.innerText];"""
    cells, labels, heights, text = in_browser("page.html", script)
    assert cells == pytest.approx(labels[1:], abs=2)
    assert heights[1] == pytest.approx((heights[0] + heights[2]) / 2)
    assert heights[0] < heights[2]
    assert "Moved is" in text


def test_audits_of_real_training_runs():
    subprocess.run([sys.executable, ROOT / "scripts/audit_trials.py", "0"], check=True)
