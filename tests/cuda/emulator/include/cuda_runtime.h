// Stands in for the CUDA headers, so that a host compiler builds csrc/cuda as it is. It declares what that code uses,
// with the signatures of the real runtime, and no more.
#pragma once

#include <math.h>

#include <cstddef>
#include <cstring>
#include <functional>

#include "../device.hpp"

#define CUDART_VERSION 13000

#define __global__
#define __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)

#define threadIdx (::emulator::thread_index)
#define blockIdx (::emulator::block_index)
#define __syncthreads() static_cast<void>(::emulator::barrier(false, __FILE__, __LINE__))
#define __syncthreads_or(vote) ::emulator::barrier(vote, __FILE__, __LINE__)

template <class To, class From>
To same_bits(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}
inline long long __double_as_longlong(double value) { return same_bits<long long>(value); }
inline double __longlong_as_double(long long bits) { return same_bits<double>(bits); }

inline int __dp4a(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8)
    sum += static_cast<signed char>(a >> shift) * static_cast<signed char>(b >> shift);
  return sum;
}

template <class T>
T __shfl_sync(unsigned mask, T value, int lane) {
  return static_cast<T>(emulator::shuffle(mask, value, lane));
}
template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits) {
  return __shfl_sync(mask, value, static_cast<int>(threadIdx.x % 32) ^ bits);
}

inline void __syncwarp() { emulator::any_lane(0xffffffff, false); }
inline int __any_sync(unsigned mask, int vote) { return emulator::any_lane(mask, vote != 0); }

// Integers only: an atomic on floating-point values must not compile.
inline void atomicAdd(unsigned* to, unsigned value) { *to += value; }
inline void atomicAdd(unsigned long long* to, unsigned long long value) { *to += value; }
inline void atomicMin(unsigned long long* to, unsigned long long value) { *to = value < *to ? value : *to; }

enum cudaError_t {
  cudaSuccess = 0,
  cudaErrorMemoryAllocation = 2,
  cudaErrorInvalidConfiguration = 9,
  cudaErrorInsufficientDriver = 35,
  cudaErrorNoDevice = 100,
  cudaErrorUnsupportedPtxVersion = 222,
  cudaErrorLaunchFailure = 719,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice = 1, cudaMemcpyDeviceToHost = 2 };
enum cudaMemoryType { cudaMemoryTypeUnregistered, cudaMemoryTypeHost, cudaMemoryTypeDevice, cudaMemoryTypeManaged };
using cudaStream_t = struct CUstream_st*;

struct cudaPointerAttributes {
  cudaMemoryType type;
  int device;
};
struct cudaFuncAttributes {
  int ptxVersion;
};
struct dim3 {
  explicit dim3(unsigned size) : x(size) {}
  unsigned x;
};

const char* cudaGetErrorName(cudaError_t status);
const char* cudaGetErrorString(cudaError_t status);
cudaError_t cudaGetLastError();
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaGetDevice(int* device);
cudaError_t cudaSetDevice(int device);
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer);
cudaError_t cudaMalloc(void** pointer, std::size_t bytes);
cudaError_t cudaFree(void* pointer);
cudaError_t cudaMemsetAsync(void* to, int byte, std::size_t bytes, cudaStream_t stream);
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);

namespace emulator {
cudaError_t describe_kernel(cudaFuncAttributes* attributes);
cudaError_t queue_launch(std::function<void()> kernel, dim3 grid, dim3 block, std::size_t shared, cudaStream_t stream);
}  // namespace emulator

template <class Arguments>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, void (*)(Arguments)) {
  return emulator::describe_kernel(attributes);
}

namespace emulator {
template <class Arguments>
std::function<void()> bound(void (*kernel)(Arguments), void** arguments) {
  return [kernel, copy = *static_cast<const Arguments*>(arguments[0])] { kernel(copy); };
}
}  // namespace emulator

// With `const`, as up to CUDA 12.5.
template <class T>
cudaError_t cudaLaunchKernel(const T* kernel, dim3 grid, dim3 block, void** arguments, std::size_t shared,
                             cudaStream_t stream) {
  return emulator::queue_launch(emulator::bound(kernel, arguments), grid, block, shared, stream);
}
