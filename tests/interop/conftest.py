import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest
import torch
from servers import Scripted

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("GPUDIFF", ROOT / "build/gpudiff")).resolve()


@pytest.fixture
def gpudiff(tmp_path, monkeypatch):
    """Run the binary in a temporary folder, which is also the test's, and return its JSON report."""
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)

    def run(*arguments, status=0):
        result = subprocess.run([BINARY, *map(str, arguments), "--json"], capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stderr
        return json.loads(result.stdout) if result.stdout else result.stderr

    return run


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Start scripted servers, in an environment that has none of the user's keys, caches or proxies."""
    for name in list(os.environ):
        if name.startswith(("AWS_", "HF_", "HUGGING", "XDG_", "SSL_")) or name.upper().endswith(("_PROXY", "_BUNDLE")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GPUDIFF_HTTP_ATTEMPTS", "3")
    with contextlib.ExitStack() as servers:
        yield lambda *arguments: servers.enter_context(Scripted(*arguments))
