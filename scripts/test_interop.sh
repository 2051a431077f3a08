#!/usr/bin/env bash
# Holds build/gpudiff to the real torch, safetensors, NumPy, SciPy, LibreOffice and Chromium. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_build_packages chromium libreoffice-calc
configure build >/dev/null
build build gpudiff
use_python
python -m pytest -q tests/interop "$@"
