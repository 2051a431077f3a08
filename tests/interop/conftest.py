import json
import os
import subprocess
from pathlib import Path

import pytest
import torch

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
