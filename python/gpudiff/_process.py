"""Turns a call into a run of the binary, and what that prints into a result."""

from __future__ import annotations

import json
import os
import signal
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, Union

from gpudiff._report import Error, Report, report_from

StrPath = Union[str, os.PathLike[str]]
Manifest = Union[StrPath, Mapping[str, Any], list[Any]]

# What gpudiff writes, what it refuses to, and reports, which `output` names for an op that only reads.
FILE_SUFFIXES = {".safetensors", ".sft", ".st", ".ckpt", ".pt", ".pth", ".bin", ".gguf", ".onnx", ".h5", ".npz"}
FILE_SUFFIXES |= {".json", ".csv", ".xlsx", ".html", ".txt", ".md", ".prom", ".xml"}


def binary() -> str:
    """Return the path of the binary that is run: GPUDIFF_BINARY, else the one that came with the package."""
    return os.environ.get("GPUDIFF_BINARY") or str(files("gpudiff") / "bin" / "gpudiff")


def run_on_files(op: str, inputs: Iterable[StrPath], options: Mapping[str, object]) -> Report:
    return _run([op, *_flags(options), "--", *(with_home(path) for path in inputs)])


def run_jobs(manifest: Manifest, options: Mapping[str, object]) -> Report:
    if isinstance(manifest, (str, os.PathLike)):
        path = with_home(manifest)
        return _run([*_flags({"manifest": "./-" if path == "-" else path, **options})])
    return _run(
        [*_flags({"manifest": "-", **options})], json.dumps(_with_output_names(manifest), default=os.fspath).encode()
    )


def comma_separated(numbers: Iterable[float] | str | None) -> str | None:
    return numbers if numbers is None or isinstance(numbers, str) else ",".join(map(str, numbers))


def expanded(paths: StrPath | Iterable[StrPath] | None) -> list[str] | None:
    if paths is None:
        return None
    return [with_home(path) for path in ([paths] if isinstance(paths, (str, os.PathLike)) else paths)]


def output_name(output: StrPath | None) -> str | None:
    """A Path cannot end in a slash, so one that is not named like a file of weights stands for a folder."""
    if output is None:
        return None
    name = with_home(output)
    is_folder = not isinstance(output, str) and (Path(name).is_dir() or Path(name).suffix.lower() not in FILE_SUFFIXES)
    return name.removesuffix("/") + "/" if is_folder else name


def with_home(path: StrPath) -> str:
    name = os.fspath(path)
    if "/" not in name and Path(name).is_file():  # One may be called ~.
        return name
    return os.path.expanduser(name)  # noqa: PTH111  A Path would lose a last slash, and the two of an address.


def _with_output_names(content: object) -> object:
    if isinstance(content, list):
        return [_with_output_names(item) for item in content]
    if not isinstance(content, Mapping):
        return content
    return {
        key: output_name(item) if key == "output" and isinstance(item, os.PathLike) else _with_output_names(item)
        for key, item in content.items()
    }


def option_texts(options: Mapping[str, object]) -> Iterator[tuple[str, list[str]]]:
    """Those that are given, with their values as a command line has them."""
    for name, given in options.items():
        if given is not None and given is not False:
            items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
            yield name, [str(os.fspath(item) if isinstance(item, os.PathLike) else item) for item in items]


def _flags(options: Mapping[str, object]) -> Iterator[str]:
    return (f"--{name}={text}" for name, texts in option_texts(options) for text in texts)


def _run(arguments: list[str], manifest: bytes = b"") -> Report:
    command, pipe = [binary(), "--json", "--quiet", *arguments], subprocess.PIPE
    try:
        process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, env={**os.environ, "GPUDIFF_RENDERINGS": "1"}
        )
    except OSError as cause:
        raise Error(f"cannot run {command[0]}: {cause.strerror}") from cause
    with process:
        try:
            printed, logged = process.communicate(manifest)
        except BaseException:
            _stop(process)
            raise
    return _result(process.returncode, printed, logged.decode(errors="replace"))


def _stop(process: subprocess.Popen[bytes]) -> None:
    """Let the job remove its temporary files. A second Ctrl-C does not wait for that."""
    try:
        process.terminate()
        process.communicate()
    finally:
        process.kill()


def _result(status: int, printed: bytes, logged: str) -> Report:
    if status < 0:
        raise Error(f"gpudiff was ended by signal {-status}: {signal.strsignal(-status)}")
    report = report_from(printed, status == 0) if printed else None
    if report is not None and status in (0, 1):
        return report
    lines = [line.removeprefix("gpudiff: error: ") for line in logged.splitlines()]
    failure = Error("\n".join(lines) or f"gpudiff ended with exit status {status}")
    failure.report = report
    raise failure
