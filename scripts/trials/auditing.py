"""Runs the binary that GPUDIFF names, or the one in build/."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

BINARY = Path(os.environ.get("GPUDIFF", Path(__file__).resolve().parents[2] / "build/gpudiff")).resolve()


def audit(folder: Path) -> Any:
    return json.loads(subprocess.run([BINARY, "audit", folder, "--json"], capture_output=True, check=False).stdout)
