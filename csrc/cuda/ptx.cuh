// All that the kernels use beyond plain CUDA C++. The emulator in tests/cuda replaces this file and <cuda_runtime.h>.
#pragma once

#include <cuda_runtime.h>

namespace credal_fast::cuda::ptx {

template <class T>
__device__ __forceinline__ T* shared_memory() {
  extern __shared__ __align__(16) unsigned char bytes[];
  return reinterpret_cast<T*>(bytes);
}

// Starts a copy of 16 aligned bytes. It has landed, for this thread, after wait_for_copies. `Again`: the block will
// ask for the same bytes again, so they are worth a place in the L1 cache.
template <bool Again>
__device__ __forceinline__ void copy_async(void* shared, const void* global) {
#if __CUDA_ARCH__ >= 800
  const auto to = static_cast<unsigned>(__cvta_generic_to_shared(shared));
  if constexpr (Again) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16;" ::"r"(to), "l"(__cvta_generic_to_global(global))
                 : "memory");
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to), "l"(__cvta_generic_to_global(global))
                 : "memory");
  }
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

// The bits of the nearest float16, and back.
__device__ __forceinline__ unsigned to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
__device__ __forceinline__ float from_half(unsigned bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<unsigned short>(bits)));
  return value;
}

// c += a b for a warp's 16 x 8 matrix a and 8 x 8 matrix b of words, where the product of two words is the dot product
// of their parts. With g = lane / 4 and t = lane % 4, a[u + 2v] is at (g + 8u, t + 4v), b[v] at (t + 4v, g), and
// c[v + 2u] at (g + 8u, 2t + v). has_tensor_cores keeps the host from asking for these before sm_80.
#if __CUDA_ARCH__ >= 800
#define CF_MMA(types, sum)                                                                                  \
  asm volatile("mma.sync.aligned." types " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : sum(c[0]), sum(c[1]), sum(c[2]), sum(c[3])                                                 \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
#else
#define CF_MMA(types, sum) static_cast<void>(c), static_cast<void>(a), static_cast<void>(b), __trap()
#endif

// A word is two float16 values. The sum is truncated.
__device__ __forceinline__ void mma(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  CF_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
}

// A word is four signed bytes. The sum is exact.
__device__ __forceinline__ void mma(int (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  CF_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
}

#undef CF_MMA

}  // namespace credal_fast::cuda::ptx
