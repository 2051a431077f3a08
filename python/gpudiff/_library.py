"""The C interface of libgpudiff_live.so. ctypes lets go of the GIL during each call."""

from __future__ import annotations

import ctypes
import functools
import json
import shutil
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path

from gpudiff._process import binary
from gpudiff._report import Error

NAME = "libgpudiff_live.so"
# How the library spells the bytes of a file's name that are not UTF-8.
ESCAPED_BYTES = {0xDC00 + byte: 0xEF00 + byte for byte in range(0x80, 0x100)}


@functools.cache
def _library() -> ctypes.CDLL:
    beside_binary = Path(shutil.which(binary()) or binary()).resolve().with_name(NAME)
    path = str(beside_binary if beside_binary.exists() else files("gpudiff") / "bin" / NAME)
    try:
        library = ctypes.CDLL(path)
    except OSError as cause:
        raise Error(f"cannot load the library for inputs in memory: {cause}") from cause
    call = ctypes.c_void_p
    library.gpudiff_start.argtypes, library.gpudiff_start.restype = [ctypes.c_char_p], call
    library.gpudiff_wait.argtypes = [call, ctypes.c_int]
    library.gpudiff_output.argtypes = [call, ctypes.POINTER(ctypes.c_size_t)]
    library.gpudiff_output.restype = ctypes.c_void_p
    library.gpudiff_finish.argtypes, library.gpudiff_finish.restype = [call], None
    return library


def ask(request: Mapping[str, object]) -> tuple[int, bytes]:
    """Return the exit status and the output. However this ends, the library has stopped reading the caller's memory."""
    library = _library()
    text = json.dumps(request, ensure_ascii=False).translate(ESCAPED_BYTES).encode(errors="replace")
    call = None
    try:
        call = library.gpudiff_start(text)
        if call is None:
            raise Error("out of memory, or of threads")
        # Python sees Ctrl-C only between two calls.
        while (status := library.gpudiff_wait(call, 50)) < 0:
            pass
        size = ctypes.c_size_t()
        output = ctypes.string_at(library.gpudiff_output(call, ctypes.byref(size)), size.value)
    finally:
        if call is not None:
            library.gpudiff_finish(call)
    if status > 1:
        raise Error(output.decode(errors="replace"))
    return status, output


@functools.cache
def stream_of(card: int) -> int:
    """The CUDA stream that a job waits for before it reads memory on this GPU."""
    return int(ask({"stream_of": card})[1])
