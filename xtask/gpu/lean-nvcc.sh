#!/usr/bin/env bash
# nvcc, made quick on the crate candle-kernels. toolchain.sh puts it beside the real one.
#
# Nearly all of that crate's ten minutes go on kernels for quantised language models. vwci calls none
# of them, so they are left empty: a program that did would fail to link, or to load the kernel.
# The rest are compiled once, and kept for other profiles and target folders.
set -euo pipefail
here=$(dirname "$0")
[ "${CARGO_PKG_NAME:-}" = candle-kernels ] || exec "$here/nvcc" "$@"

output="" previous="" settings=()
for argument; do
  case $previous in
    -o | --output-directory) output=$argument ;;
    *) settings+=("$argument") ;;
  esac
  previous=$argument
done
name=$(basename -- "$previous" .cu)

case $(basename -- "$previous") in
  moe_*.cu | mmq_*.cu | mmvq_*.cu) cc -c -x c /dev/null -o "$output" ;;
  quantized.cu) : >"$output/$name.ptx" ;;
  *.cu)
    key=$({ echo "$CARGO_PKG_VERSION ${settings[*]}" && cat -- "$previous" src/*.cuh; } | sha256sum)
    kept="$here/../ptx/$name-${key:0:16}.ptx"
    if [ ! -e "$kept" ]; then
      "$here/nvcc" "$@"
      mkdir -p "$here/../ptx"
      cp "$output/$name.ptx" "$kept.$$"
      mv "$kept.$$" "$kept"
    fi
    cp "$kept" "$output/$name.ptx"
    ;;
  *) exec "$here/nvcc" "$@" ;;
esac
