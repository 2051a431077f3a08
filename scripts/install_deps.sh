#!/usr/bin/env bash
# Installs what building gpudiff needs on Debian or Ubuntu. The CUDA Toolkit is optional, and is left to you.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_build_packages
