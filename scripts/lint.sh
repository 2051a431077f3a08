#!/usr/bin/env bash
# Runs every linter and mypy. Any finding is an error.
set -euo pipefail
source "$(dirname "$0")/common.sh"

install_build_packages libgtest-dev libgmock-dev git clang-format clang-tidy shellcheck
use_python

tracked() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

tracked '*.cpp' '*.hpp' '*.cu' '*.cuh' | xargs -0 clang-format --dry-run --Werror
tracked '*.sh' .ci/run | xargs -0 shellcheck --external-sources --source-path=SCRIPTDIR
ruff check .
ruff format --check .
mypy scripts python
MYPYPATH=tests/compat mypy --strict --config-file=/dev/null --cache-dir=build/mypy-compat tests/compat/*.py
python scripts/check_layers.py

# clang cannot read GCC's precompiled headers, so clang-tidy gets a configuration of its own.
configure build/lint -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON -DCMAKE_CUDA_ARCHITECTURES=75 >/dev/null
python scripts/run_clang_tidy.py build/lint
