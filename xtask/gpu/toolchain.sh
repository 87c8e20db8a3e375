#!/usr/bin/env bash
# Installs CUDA 13's compiler and libraries and cuDNN 9 from conda-forge into FOLDER, unless they are
# there, and prints the environment that builds with them. It needs Linux on x86-64, and no GPU.
#
#   environment=$(xtask/gpu/toolchain.sh FOLDER) && eval "$environment"
#   cargo build --release --features cudnn
set -euo pipefail

if [ $# != 1 ]; then
  echo "usage: $0 FOLDER" >&2
  exit 2
fi
folder=$(realpath -m -- "$1")

if [ ! -e "$folder/dnn/lib/libcudnn.so" ]; then
  if ! command -v micromamba >/dev/null; then
    echo "error: this needs micromamba; install it as the Mamba project's documentation says" >&2
    exit 1
  fi
  micromamba create --yes --quiet --prefix "$folder" --channel conda-forge --override-channels \
    cuda-version=13.0 cuda-nvcc-impl cuda-cudart-dev cuda-driver-dev cuda-nvrtc-dev libcublas-dev \
    libcurand-dev 'libcudnn-dev=9' >&2
  # A folder of its own, so that the linker doesn't also find conda's C++ library.
  mkdir -p "$folder/dnn/lib"
  ln -sf "$folder/lib/libcudnn.so" "$folder/dnn/lib/"
fi
install -m 755 "$(dirname "$0")/lean-nvcc.sh" "$folder/bin/lean-nvcc"

printf 'export %s=%q\n' \
  NVCC "$folder/bin/lean-nvcc" \
  CUDA_HOME "$folder/targets/x86_64-linux" \
  CUDNN_LIB "$folder/dnn" \
  CUDARC_CUDA_VERSION 13000 \
  CUDA_COMPUTE_CAP "${CUDA_COMPUTE_CAP:-80}"
