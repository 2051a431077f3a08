#!/usr/bin/env bash
# Installs what is missing, builds build/gpudiff, and runs it on the example checkpoints.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_build_packages
configure build
build build gpudiff
echo
echo '$ build/gpudiff --manifest examples/jobs.json'
build/gpudiff --manifest examples/jobs.json
