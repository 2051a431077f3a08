"""Runs an op in this process, on inputs that are in its memory."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gpudiff._arrays import borrow, is_array
from gpudiff._library import ask
from gpudiff._modules import saved_state, side_files, unwrapped
from gpudiff._process import option_texts, with_home
from gpudiff._report import Error, Report, report_from


def _leaves(name: str, content: object) -> Iterator[tuple[str, object]]:
    if isinstance(content, (Mapping, list, tuple)):
        for key, item in content.items() if isinstance(content, Mapping) else enumerate(content):
            yield from _leaves(f"{name}.{key}" if name else str(key), item)
    elif not (content is None or type(content) in (bool, int, float, str)):
        yield name, content


class Request:
    def __init__(self) -> None:
        self.models: dict[str, object] = {}
        self.files: dict[str, str] = {}
        self.owners: list[object] = []

    def add(self, given: Any) -> str:
        """Return the input's name."""
        if isinstance(given, (str, os.PathLike)):
            return with_home(given)
        if isinstance(given, Mapping) and isinstance(given.get("op"), str) and "schema" in given:
            name = self._new_name(given["op"])
            self.files[name] = json.dumps(given)
            return name
        if not isinstance(given, Mapping) and not hasattr(given, "state_dict"):
            raise Error(f"an input is a path, a module or a mapping of names to arrays, not a {type(given).__name__}")
        model = unwrapped(given)
        name = self._new_name(type(model).__name__)
        if isinstance(model, Mapping):
            self._add_tensors(name, model)
        else:
            self._add_tensors(name, saved_state(model))
            self.files |= {f"{name}/{file}": content for file, content in side_files(model).items()}
        return name

    def _new_name(self, kind: str) -> str:
        name, count = f"<{kind}>", 1
        while name in self.models or name in self.files:
            count += 1
            name = f"<{kind} {count}>"
        return name

    def _add_tensors(self, name: str, state: Mapping[str, Any]) -> None:
        tensors, unread = [], []
        for key, content in _leaves("", state):
            if "_extra_state" in key and not is_array(content):
                unread.append(key)
                continue
            try:
                if not is_array(content):
                    raise Error(f"a {type(content).__name__} is not an array")
                fields = vars(borrow(content))
            except Error as cause:
                raise Error(f"{name}: tensor '{key}': {cause}") from cause.__cause__
            self.owners.append(fields.pop("owner"))
            tensors.append({"name": key, **fields})
        if not tensors:
            raise Error(f"{name}: it holds no tensors")
        self.models[name] = {"tensors": tensors, "unread": unread}


def run_live(op: str, inputs: Sequence[object], options: Mapping[str, object]) -> Report:
    request = Request()
    job: dict[str, object] = {"op": op, "inputs": [request.add(one) for one in inputs]}
    job |= {name: texts[0] if len(texts) == 1 else texts for name, texts in option_texts(options) if texts}
    status, renderings = ask({"job": job, "models": request.models, "files": request.files})
    return report_from(renderings, status == 0)
