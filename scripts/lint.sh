#!/usr/bin/env bash
# Runs every linter and mypy. Any finding is an error.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_test_packages "${lint_packages[@]}"
use_python

tracked() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

tracked '*.cpp' '*.hpp' '*.cu' '*.cuh' | xargs -0 clang-format --dry-run --Werror
tracked '*.sh' .ci/run | xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR
ruff check .
ruff format --check .
mypy scripts python
MYPYPATH=tests/compat:python mypy --strict --config-file=/dev/null --cache-dir=build/mypy-compat tests/compat/*.py
python scripts/check_layers.py
python scripts/check_statements.py

configure build >/dev/null
python scripts/run_clang_tidy.py build
