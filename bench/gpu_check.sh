#!/usr/bin/env bash
# Everything that needs a GPU, the most valuable first: the test suites, the table of speed ratios, compute-sanitizer.
#
#   bench/gpu_check.sh [suites | ratios | sanitizers | --rehearse]
#
# Without an argument it runs all three. Each command, with its build, is cut off before ten minutes.
# It needs nvcc, CMake, and a Python (PYTHON, by default python3) with pybind11, pytest, hypothesis, CuPy, torch and the
# package's dependencies. It downloads and installs nothing. Logs go to OUT, by default build/cuda-check/logs.
# --rehearse is for a machine with no GPU: it builds, collects the tests, and runs the benchmark's code on the CPU.
set -uo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
build=${BUILD:-$PWD/build/cuda-check}
logs=${OUT:-$build/logs}
cores=${JOBS:-$(nproc)}
part=${1:-all}
if [[ $# -gt 1 || ! $part =~ ^(all|suites|ratios|sanitizers|--rehearse)$ ]]; then
  echo "usage: $0 [suites | ratios | sanitizers | --rehearse]" >&2
  exit 2
fi
deadline=580
if [[ $part == --rehearse ]]; then
  deadline=1800
  export CUDAARCHS=${CUDAARCHS:-90}
else  # only this card's code is built
  export CUDAARCHS=${CUDAARCHS:-$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader | head -n 1 | tr -d .)}
fi
mkdir -p "$logs"
export PYTHONPATH=$build/site${PYTHONPATH:+:$PYTHONPATH} CREDAL_FAST_CUDA=ON CREDAL_FAST_REQUIRE_GPU=1
export OMP_NUM_THREADS=2 OPENBLAS_NUM_THREADS=1
unset CREDAL_FAST_EMULATOR

# step NAME SECONDS COMMAND...: runs it with its output in NAME.log, and shows the end of that if it fails.
step() {
  local name=$1 limit=$2 start=$SECONDS status=0
  shift 2
  limit=$((limit < deadline - SECONDS ? limit : deadline - SECONDS))
  if ((limit < 10)); then
    echo "NOT RUN $name: no time is left; run its part on its own"
    return 1
  fi
  timeout --signal=INT --kill-after=10 "$limit" "$@" >"$logs/$name.log" 2>&1 || status=$?
  if ((status == 0)); then
    echo "passed  $name ($((SECONDS - start)) s)"
  else
    echo "FAILED  $name (status $status after $((SECONDS - start)) s)"
    tail -n 25 "$logs/$name.log" | cut -c 1-200
  fi
  return $status
}

compile() {
  set -e
  cmake -S . -B "$2" -DCREDAL_FAST_CUDA=ON -DCREDAL_FAST_PYTHON=ON -DCMAKE_INSTALL_PREFIX="$2/site" \
    -DPython_EXECUTABLE="$("$1" -c 'import sys; print(sys.executable)')" -Dpybind11_DIR="$("$1" -m pybind11 --cmakedir)"
  cmake --build "$2" --parallel "$3" --target _credal_fast_cpu _credal_fast_cuda
  mkdir -p "$2/site/credal_fast"
  cp "$2"/_credal_fast_*.so "$2/site/credal_fast"
  nvcc -std=c++17 -DCREDAL_FAST_STATIC -Icsrc/include tests/cuda/test_api.cpp "$2/libcredal_fast_cuda.a" \
    "$2/libcredal_fast.a" -o "$2/test_api"
}
export -f compile
step build 900 bash -c 'compile "$@"' _ "$python" "$build" "$cores" || exit 1

mapfile -t left_out < <(grep -v '^#' tests/cuda/not_for_cuda.txt | grep . | sed 's/^/--deselect=/')
suite=("$python" -m pytest -q -p no:cacheprovider -p no:benchmark --tb=short --targets cuda-device -k cuda "${left_out[@]}"
  --ignore tests/backends/test_numba.py tests/cuda tests/backends
  tests/autograd/test_devices.py)
if "$python" -c 'import xdist' 2>/dev/null; then suite+=(-n "$((cores > 10 ? 10 : cores))"); fi
first_call='import credal_fast as cf; print(cf.mmd2([0, 1], [2, 3], kernel=cf.Gaussian(1.0), backend="cuda"), cf.info())'

if [[ $part == --rehearse ]]; then
  step collection 300 "${suite[@]}" --collect-only || exit 1
  step ratios 300 "$python" -m bench gpu-ratios --rehearse || exit 1
  echo "The first device call says:"
  "$python" -c "$first_call" 2>&1 | tail -n 1
  exit 0
fi

sanitize() {
  for tool in $TOOLS; do
    echo "== $tool"
    compute-sanitizer --tool $tool --error-exitcode 1 "$@" || return 1
  done
}
export -f sanitize

failed=0
if [[ $part == all || $part == suites ]]; then
  step first-use 30 "$python" -W error -c "$first_call" || failed=1
  step api 30 "$build/test_api" || failed=1
  step suite 300 "${suite[@]}" || failed=1
  tail -n 1 "$logs/suite.log"
fi
if [[ $part == all || $part == ratios ]]; then
  step ratios 200 "$python" -m bench gpu-ratios || failed=1
  cat "$logs/ratios.log"
fi
if [[ $part == all || $part == sanitizers ]]; then
  TOOLS="memcheck initcheck synccheck racecheck" step sanitizer 120 bash -c 'sanitize "$@"' _ "$build/test_api" || failed=1
  # The check on first use launches the kernels that the C++ API does not offer.
  TOOLS="memcheck racecheck" step sanitizer-python 300 bash -c 'sanitize "$@"' _ "$python" -c "$first_call" || failed=1
fi
exit $failed
