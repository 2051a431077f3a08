#!/usr/bin/env bash
# Installs what is missing, builds build/gpudiff, and runs it on the example checkpoints.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_build_packages
configure build -DGPUDIFF_GPUS=present
build build gpudiff
echo
echo '$ build/gpudiff --manifest examples/jobs.json'
# Exit status 1 is the audit finding the bad checkpoint that the example holds on purpose.
build/gpudiff --manifest examples/jobs.json || (($? == 1))
echo
echo "The audit found the fault that is planted in examples/run. Its page is $PWD/examples/out/audit.html"
