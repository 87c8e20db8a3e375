#!/usr/bin/env bash
# Installs vwci outside the checkout, from a local git URL and from the packaged crates, and runs its demo.
#
#   [CARGO_TARGET_DIR=DIR] tests/install-check.sh [FLAGS OF cargo package, such as --no-verify]
#
# The git URL gives the last commit, and cargo refuses to package other changes. Both installs build in
# CARGO_TARGET_DIR, so dependencies are compiled once, or not at all if it has a release build already.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)

step() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir -p "${CARGO_TARGET_DIR:=$scratch/target}"
CARGO_TARGET_DIR=$(cd "$CARGO_TARGET_DIR" && pwd)
export CARGO_TARGET_DIR
cd "$scratch"

# Runs the demo of the vwci that is installed under $1, with the other arguments, and exports a run.
try() {
  local root=$1
  shift
  "$root/bin/vwci" demo --out "$root/demo" "$@"
  test -s "$root/demo/report.html"
  "$root/bin/vwci" export "$root/demo/vwci" --onnx "$root/vwci.onnx"
}

step "Packaging"
cargo package --manifest-path "$checkout/Cargo.toml" --locked --workspace --exclude xtask "$@"
mkdir crates
patches=()
for folder in "$checkout"/crates/*; do
  name=$(basename "$folder")
  id=$(cargo pkgid --manifest-path "$folder/Cargo.toml")
  package="$CARGO_TARGET_DIR/package/$name-${id##*[#@]}.crate"
  if (($(wc -c <"$package") >= 10000000)); then
    echo "$package is over the 10 MB that a registry takes" >&2
    exit 1
  fi
  mkdir "crates/$name"
  tar -xzf "$package" -C "crates/$name" --strip-components 1
  cmp "crates/$name/LICENSE" "$checkout/LICENSE"
  test -s "crates/$name/README.md"
  # The packages name each other by version, as they would in a registry.
  [ "$name" = vwci-cli ] || patches+=(--config "patch.crates-io.$name.path='$scratch/crates/$name'")
done

step "Installing from git"
git clone --quiet --bare "$checkout" vwci.git
cargo install --git "file://$scratch/vwci.git" --locked --root from-git vwci-cli
try from-git

step "Installing from the packages"
cargo install --path crates/vwci-cli --locked --root from-packages "${patches[@]}"
printf 'train-size = 500\nepochs = 5\n' >short.toml
try from-packages --config short.toml

step "Passed"
