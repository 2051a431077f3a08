"""Compares a GPU's report with the CPU's."""

from collections.abc import Iterator
from typing import Any

# Sums are taken in another order. Everything else must be equal.
SUMS = {"std_dev", "variance", "mean_abs", "rmse", "l2", "rel_l2", "moved"}
SUMS_THAT_CANCEL = {"mean", "skewness", "kurtosis", "cosine"}


def differences(found: Any, expected: Any, place: str = "") -> Iterator[str]:
    key = place.rpartition("/")[2]
    if isinstance(found, dict) and isinstance(expected, dict) and found.keys() == expected.keys():
        for name in expected:
            yield from differences(found[name], expected[name], f"{place}/{name}")
    elif isinstance(found, list) and isinstance(expected, list) and len(found) == len(expected):
        for index, pair in enumerate(zip(found, expected, strict=True)):
            yield from differences(*pair, place=f"{place}/{index}")
    elif isinstance(found, float | int) and isinstance(expected, float | int) and key in SUMS | SUMS_THAT_CANCEL:
        if abs(found - expected) > 1e-9 * (abs(expected) if key in SUMS else max(abs(expected), 1)):
            yield f"{place}: {found}, not {expected}"
    elif found != expected:
        yield f"{place}: {found!r:.80}, not {expected!r:.80}"
