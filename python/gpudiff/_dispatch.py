"""Chooses where a call runs: in a process of its own, or here if an input is in this one's memory."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, Union

from gpudiff._process import StrPath, run_on_files
from gpudiff._report import Report


class Module(Protocol):
    def state_dict(self) -> Mapping[str, Any]: ...


Input = Union[StrPath, Module, Mapping[str, Any]]


def run_op(op: str, inputs: Sequence[Input], options: Mapping[str, object]) -> Report:
    # The command takes a tolerance to count changes by. Here a false report costs nothing, and a true one may mislead.
    if op == "diff" and (options.get("atol") is not None or options.get("rtol") is not None):
        options = {**options, "check": True}
    paths = [one for one in inputs if isinstance(one, (str, os.PathLike))]
    if len(paths) == len(inputs):
        return run_on_files(op, paths, options)
    from gpudiff._live import run_live  # Calls on files load no library.

    return run_live(op, inputs, options)
