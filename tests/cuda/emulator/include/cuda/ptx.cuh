// Stands in for csrc/cuda/ptx.cuh.
#pragma once

#include <cuda_runtime.h>

#include <cfloat>

namespace credal_fast::cuda::ptx {

template <class T>
T* shared_memory() {
  return static_cast<T*>(emulator::shared_memory);
}

using emulator::copy_async;
using emulator::mma_tf32;

inline void wait_for_copies(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  emulator::wait_for_copies(file, line);
}

inline int afresh(int value) { return value; }

inline float exp2_approximate(float t) {
  const float value = exp2f(t);
  return value < FLT_MIN ? 0 : value;
}

}  // namespace credal_fast::cuda::ptx
