#!/usr/bin/env python3
"""Print python/gpudiff/_ops.py: a typed function for each op of docs/manifest.schema.json."""

import json
import keyword
import textwrap
from pathlib import Path
from typing import Any, NamedTuple

Schema = dict[str, Any]

# A function has its own inputs, and always returns the whole report.
NOT_KEYWORDS = {"op", "id", "inputs", "file1", "file2", "json", "all", "quiet", "verbose"}

HEADER = '''"""A function for each op. scripts/make_python_ops.py writes this file from the ops' declarations."""

from __future__ import annotations

from collections.abc import Iterable

from gpudiff._dispatch import Input, run_op
from gpudiff._process import Manifest, StrPath, comma_separated, expanded, output_name, run_jobs
from gpudiff._report import Report
'''


class Option(NamedTuple):
    key: str
    annotation: str
    help: str
    is_number_list: bool = False

    @property
    def name(self) -> str:
        return self.key + "_" * keyword.iskeyword(self.key)

    @property
    def parameter(self) -> str:
        default = "= False" if self.annotation == "bool" else "| None = None"
        return f"{self.name}: {self.annotation} {default}"

    @property
    def entry(self) -> str:
        if self.is_number_list:
            return f'"{self.key}": comma_separated({self.name})'
        if self.annotation.startswith("StrPath"):
            return f'"{self.key}": {"output_name" if self.key == "output" else "expanded"}({self.name})'
        return f'"{self.key}": {self.name}'


def option_from(key: str, schema: Schema) -> Option:
    one, _, *repeated = schema["anyOf"]
    is_number_list = "items" in one
    if is_number_list:
        annotation = "Iterable[float] | str"
    elif one.get("minLength") == 1:  # Only a path may not be empty.
        annotation = "StrPath"
    elif isinstance(one["type"], list):
        annotation = "int | str"
    else:
        annotation = {"boolean": "bool", "integer": "int", "number": "float", "string": "str"}[one["type"]]
    if repeated:
        annotation += f" | Iterable[{annotation}]"
    default = f" (default: {str(schema['default']).lower()})" if "default" in schema else ""
    return Option(key, annotation, schema["description"] + default, is_number_list)


def function(name: str, summary: str, inputs: list[str], options: list[Option], call: str) -> str:
    parameters = inputs + ["*"] * (not inputs[-1].startswith("*")) + [option.parameter for option in options]
    lines = [f"def {name}(", *(f"    {parameter}," for parameter in parameters), ") -> Report:"]
    lines += [f'    """{summary[0].upper()}{summary[1:]}.', "", "    Args:"]
    for option in options:
        lines += textwrap.wrap(f"{option.name}: {option.help}", 120, initial_indent=" " * 8, subsequent_indent=" " * 12)
    lines += ['    """', "    options = {", *(f"        {option.entry}," for option in options), "    }"]
    return "\n".join([*lines, f"    return {call}", ""])


def op_function(op: Schema, definitions: Schema) -> str:
    keys = op["properties"]
    name, title = keys["op"]["examples"][0], keys["inputs"]["title"]
    inputs = title.removesuffix("...").lower().split() + ["*more"] * title.endswith("...")
    options = [
        option_from(key, definitions[key] if "$ref" in schema else schema)
        for key, schema in keys.items()
        if key not in NOT_KEYWORDS
    ]
    call = f'run_op("{name}", [{", ".join(inputs)}], options)'
    return function(name, op["description"], [f"{one}: Input" for one in inputs], options, call)


def manifest_function(definitions: Schema) -> str:
    options = [
        Option("out", "StrPath", "the folder for reports, in place of the manifest's"),
        Option("resume", "bool", "reuse finished results whose inputs, options and outputs are unchanged"),
        Option("dry_run", "bool", "check the manifest and list its jobs"),
        Option("shard", "str", "I/N runs only shard I, from 0, of N"),
        Option("run_id", "str", "names one sharded run"),
    ]
    shared = ("report", "include", "exclude", "root", "parts", "tables", "device", "threads", "force", "override")
    options += [option_from(key, definitions[key]) for key in shared]
    summary = "run the jobs of a manifest, given as a file or as its content, and return the summary"
    return function("run_manifest", summary, ["manifest: Manifest"], options, "run_jobs(manifest, options)")


def module() -> str:
    definitions = json.loads((Path(__file__).parents[1] / "docs/manifest.schema.json").read_text())["$defs"]
    ops = definitions["jobs"]["items"]["anyOf"]
    names = sorted(["run_manifest", *(op["properties"]["op"]["examples"][0] for op in ops)])
    exported = "".join(f'    "{name}",\n' for name in names)
    functions = [*(op_function(op, definitions) for op in ops), manifest_function(definitions)]
    return "\n\n".join([f"{HEADER}\n__all__ = [\n{exported}]\n", *functions])


if __name__ == "__main__":
    print(module(), end="")
