// All that the kernels use beyond plain CUDA C++. The emulator in tests/cuda replaces this file and <cuda_runtime.h>.
#pragma once

#include <cuda_runtime.h>

namespace credal_fast::cuda::ptx {

template <class T>
__device__ __forceinline__ T* shared_memory() {
  extern __shared__ __align__(16) unsigned char bytes[];
  return reinterpret_cast<T*>(bytes);
}

// Starts a copy of 16 aligned bytes. It has landed, for this thread, after wait_for_copies.
__device__ __forceinline__ void copy_async(void* shared, const void* global) {
#if __CUDA_ARCH__ >= 800
  const auto address = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address), "l"(__cvta_generic_to_global(global))
               : "memory");
#else
  *static_cast<int4*>(shared) = *static_cast<const int4*>(global);
#endif
}

__device__ __forceinline__ void wait_for_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// The value, with its origin hidden from the optimiser. What depends on it is then computed where it is used, and is
// not held in registers through an enclosing loop.
__device__ __forceinline__ int afresh(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

// 2^t to within 2 ulp, and 0 where that is subnormal.
__device__ __forceinline__ float exp2_approximate(float t) {
  float value;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(value) : "f"(t));
  return value;
}

// c += a b for a warp's 16 x 8 matrix a and 8 x 8 matrix b of TF32 values. With g = lane / 4 and t = lane % 4,
// a[u + 2v] is at (g + 8u, t + 4v), b[v] at (t + 4v, g), and c[v + 2u] at (g + 8u, 2t + v). The sum is truncated.
__device__ __forceinline__ void mma_tf32([[maybe_unused]] float (&c)[4], [[maybe_unused]] const float (&a)[4],
                                         [[maybe_unused]] const float (&b)[2]) {
#if __CUDA_ARCH__ >= 800
  asm volatile(
      "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
      : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])), "r"(__float_as_uint(a[3])),
        "r"(__float_as_uint(b[0])), "r"(__float_as_uint(b[1])));
#else
  __trap();  // has_tensor_cores keeps the host from asking for this
#endif
}

}  // namespace credal_fast::cuda::ptx
