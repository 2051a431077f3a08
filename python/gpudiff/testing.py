"""Assertions for pytest."""

from __future__ import annotations

from typing import Any

from gpudiff._dispatch import Input
from gpudiff._ops import diff


def assert_same(a: Input, b: Input, **options: Any) -> None:
    """Raise AssertionError, with the text report, unless `diff(a, b, check=True, **options)` passes."""
    __tracebackhide__ = True
    report = diff(a, b, **{**options, "check": True})
    if not report:
        raise AssertionError(report.text)
