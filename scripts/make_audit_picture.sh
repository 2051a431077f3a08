#!/usr/bin/env bash
# Renews docs/audit.png: the page of an audit of examples/run, as a browser shows it.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_packages chromium fonts-dejavu-core
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
# The run has a fault, so the audit ends with status 1.
(cd examples && ../build/gpudiff audit run --report "$scratch/audit.html" >/dev/null) || (($? == 1))
chromium --headless --no-sandbox --disable-gpu --disable-background-networking --hide-scrollbars \
  --user-data-dir="$scratch/profile" --window-size=1240,900 --screenshot=docs/audit.png "$scratch/audit.html" 2>/dev/null
