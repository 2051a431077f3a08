"""Follows the manual as a new user would: its examples and its links."""

import re

import pytest
from transcripts import ROOT, follow

PAGES = sorted((ROOT / "docs").glob("*.md"))
# test_recipes.py runs the first. The others need gigabytes of input.
WITHOUT_TRANSCRIPTS = {"python", "performance", "stable-diffusion"}


@pytest.mark.parametrize("page", [page for page in PAGES if page.stem not in WITHOUT_TRANSCRIPTS], ids=lambda p: p.stem)
def test_each_command_prints_what_its_page_shows(page, tmp_path):
    assert follow(page, tmp_path) > 0


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_each_link_leads_somewhere():
    broken = []
    for page in [*PAGES, ROOT / "README.md", ROOT / "CHANGELOG.md"]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []
