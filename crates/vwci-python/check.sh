#!/usr/bin/env bash
# Builds the wheel in the dev profile, installs it, and checks it.
#
#   [VWCI_PREDICTIONS_DIR=DIR] crates/vwci-python/check.sh PYTHON
#
# PYTHON is that of a virtual environment with .ci/requirements.txt and xtask/peer/requirements.txt.
set -euo pipefail
python=$(realpath --no-symlinks "$(command -v "${1:?give the python of a virtual environment}")")
cd "$(dirname "$0")/../.."
wheels=$(mktemp -d)
trap 'rm -rf "$wheels"' EXIT

"$python" -m maturin build --locked --profile dev --interpreter "$python" --out "$wheels"
"$python" -m auditwheel show "$wheels"/*.whl
"$python" -m pip install --quiet --no-deps --force-reinstall "$wheels"/*.whl
cd crates/vwci-python
"$python" -m mypy --config-file ../../pyproject.toml python/vwci benchmark.py
"$python" -m mypy.stubtest --mypy-config-file ../../pyproject.toml vwci._native
"$python" -m pytest --quiet tests
