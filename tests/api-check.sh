#!/usr/bin/env bash
# Checks that every public item of the released libraries is still there, with cargo-semver-checks.
#
#   tests/api-check.sh FOLDER    # where the tool and the release's API are kept between runs
set -euo pipefail
released=6e6722b
version=0.51.0
kept=$(realpath -m "${1:?give a folder for the tool}")
cd "$(dirname "$0")/.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")

tool="$kept/$version/bin/cargo-semver-checks"
# Unoptimised, it builds in a fraction of the time, and is still quick enough.
[ -x "$tool" ] || CARGO_PROFILE_DEV_DEBUG=false \
  cargo install --quiet --locked --debug --root "$kept/$version" "cargo-semver-checks@$version"

# Left to itself, the tool compiles candle anew for each crate and side. Only rustdoc is told to allow
# its unstable JSON, so that what is compiled already stays fresh.
cat >"$kept/rustdoc" <<'END'
#!/bin/sh
RUSTC_BOOTSTRAP=1 exec rustdoc "$@" -Z unstable-options --output-format json --document-private-items --document-hidden-items --cap-lints allow
END
chmod +x "$kept/rustdoc"

# Writes the API of each library of the workspace in $1 into the folder $2.
describe() {
  rm -rf "$2" "$2.partial" "$target/doc"
  (cd "$1" && RUSTDOC="$kept/rustdoc" cargo doc --quiet --locked --workspace --lib --no-deps --target-dir "$target")
  mkdir "$2.partial"
  mv "$target"/doc/vwci_*.json "$2.partial"
  mv "$2.partial" "$2"
}

if [ ! -d "$kept/$released" ]; then
  source=$(mktemp -d)
  trap 'rm -rf "$source"' EXIT
  git archive "$released" | tar -x -C "$source"
  # With a version of their own, the released crates can't be taken for today's in the target folder.
  sed -i 's/version = "0\.1\.0"/version = "0.1.0-released"/' "$source/Cargo.toml"
  (cd "$source" && cargo update --quiet --workspace)
  describe "$source" "$kept/$released"
fi
describe . "$kept/current"

# The tool can't follow a re-export from another crate. Tests that use these items hold them in place.
moved=(
  'function vwci_metrics::read::write_npy,'
  'trait vwci_metrics::read::NpyElement,'
  'function vwci_report::(affordable_resamples|number::(count|counted|decimal|percent|significant)),'
  'struct vwci_report::(Model|ClassFigures),'
  'UNAVAILABLE in file crates/vwci-report/'
)
is_moved="^  ($(IFS='|' && echo "${moved[*]}"))"

for baseline in "$kept/$released"/*.json; do
  report=$("$tool" semver-checks --release-type minor --color never \
    --baseline-rustdoc "$baseline" --current-rustdoc "$kept/current/$(basename "$baseline")") && continue
  faults=$(sed -n '/^Failed in:/,/^$/p' <<<"$report" | grep '^  ' || true)
  if [ -z "$faults" ] || grep -qvE "$is_moved" <<<"$faults"; then
    echo "$report"
    exit 1
  fi
  echo "Only re-exported items were reported, so $(basename "$baseline" .json) passes."
done
