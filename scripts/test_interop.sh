#!/usr/bin/env bash
# Holds build/gpudiff to the real libraries, servers and programs that it works with. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_build_packages chromium libreoffice-calc openssl
configure build >/dev/null
build build gpudiff
use_python
use_seaweedfs
python -m pytest -q tests/interop "$@"
