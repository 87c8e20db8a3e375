# What `run` and `full` share. They need Linux on x86-64, Rust, a C++ compiler and Python 3.11.
set -euo pipefail
cd "$(dirname "$0")/.."

step() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

tools="${XDG_CACHE_HOME:-$HOME/.cache}/vwci-ci"
python="$tools/python/bin/python"
vwci="${CARGO_TARGET_DIR:-target}/debug/vwci"
scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$scratch"' EXIT
# Nothing is built twice, and a crate in one unit takes less work than in many.
export CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_CODEGEN_UNITS=1

step "Tools"
cargo fmt --version >/dev/null 2>&1 || rustup component add rustfmt
cargo clippy --version >/dev/null 2>&1 || rustup component add clippy
# These download while Rust compiles.
[ -x "$tools/python/bin/pip" ] || python3 -m venv "$tools/python"
"$python" -m pip install --quiet --no-compile \
  -r .ci/requirements.txt -r xtask/peer/requirements.txt -r tests/onnx/requirements.txt &
installing_python=$!

# Real data sets and predictions are not ours to distribute.
unpack_shared() {
  export VWCI_DATA_DIR="$scratch/data"
  [ ! -d ../shared ] || ../shared/datasets/unpack "$VWCI_DATA_DIR"
}
