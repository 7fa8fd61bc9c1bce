#!/usr/bin/env bash
# Runs the CUDA backend on the emulator, under AddressSanitizer. It needs no GPU, nvcc or CuPy.
#
#   tests/cuda/check.sh [--full] [PYTEST OPTION ...]
#
# --full adds the larger cases of the common backend suite. PYTHON names the interpreter, and JOBS the compilers at once.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=${PYTHON:-.venv/bin/python}
build=build/cuda-emulator

cmake -S tests/cuda/emulator -B $build --log-level=WARNING \
  -DPython_EXECUTABLE="$("$python" -c 'import sys; print(sys.executable)')" \
  -Dpybind11_DIR="$("$python" -m pybind11 --cmakedir)"
cmake --build $build --parallel "${JOBS:-2}"
$build/test_api

mapfile -t left_out < <(grep -v '^#' tests/cuda/not_for_cuda.txt | grep . | sed 's/^/--deselect=/')
if [[ ${1:-} == --full ]]; then
  shift
else
  mapfile -t -O ${#left_out[@]} left_out < <(grep -v '^#' tests/cuda/slow_on_emulator.txt | grep . | sed 's/^/--deselect=/')
fi

# The sanitizer must be loaded before Python, and libstdc++ with it, so that it can intercept exceptions.
cxx=$(sed -n 's/^CMAKE_CXX_COMPILER:[A-Z]*=//p' $build/CMakeCache.txt)
LD_PRELOAD="$("$cxx" -print-file-name=libasan.so) $("$cxx" -print-file-name=libstdc++.so)" \
  ASAN_OPTIONS=detect_leaks=0 CREDAL_FAST_EMULATOR=$build \
  "$python" -m pytest -q --capture=sys --targets cuda-emulator -k "cuda" "${left_out[@]}" \
  tests/cuda tests/backends "$@"
