// Stands in for csrc/cuda/ptx.cuh.
#pragma once

#include <cuda_runtime.h>

#include <cfloat>

namespace credal_fast::cuda::ptx {

template <class T>
T* shared_memory() {
  return static_cast<T*>(emulator::shared_memory);
}

using emulator::from_half;
using emulator::mma;
using emulator::to_half;

template <bool Again>
void copy_async(void* shared, const void* global) {
  emulator::copy_async(shared, global);
}

inline void wait_for_copies(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  emulator::wait_for_copies(file, line);
}

inline int afresh(int value) { return value; }

inline float exp2_approximate(float t) {
  const float value = exp2f(t);
  return value < FLT_MIN ? 0 : value;
}

}  // namespace credal_fast::cuda::ptx
