"""What a call returns or raises."""

from __future__ import annotations

import html
import json
from typing import Any


class Report(dict[str, Any]):
    """A JSON report. `ok` is false if a check failed, and so is the report itself. `text` is for people."""

    ok: bool = True
    text: str = ""
    _page: str = ""

    def __bool__(self) -> bool:
        return self.ok

    def _repr_html_(self) -> str | None:
        # A frame keeps the page's style and script apart from the notebook's.
        style = "width: 100%; height: 36rem; border: 0; resize: vertical"
        frame = f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self._page)}"></iframe>'
        return frame if self._page else None


class Error(Exception):
    """Something could not be done. If that was one job of a manifest, `report` has the summary of all."""

    report: Report | None = None


def report_from(renderings: bytes, ok: bool) -> Report:
    """The JSON, the text and the page have a zero byte between them."""
    data, text, page = [*renderings.split(b"\0"), b"", b""][:3]
    report = Report(json.loads(data))
    report.ok, report.text, report._page = ok, text.decode(errors="replace"), page.decode(errors="replace")
    return report
