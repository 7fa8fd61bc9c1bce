// The runtime's stand-in. Work is queued, and runs only when its stream is waited for: a result that is read too early,
// or memory that is freed too early, shows. New memory is poisoned.
#include <cuda_runtime.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <vector>

namespace emulator {
namespace {

struct Allocation {
  std::size_t bytes;
  int device;
};

std::mutex mutex;  // one grid at a time, whichever thread asks
std::map<std::uintptr_t, Allocation> allocations;
thread_local std::map<cudaStream_t, std::vector<std::function<std::string()>>> queues;
thread_local std::string last_fault;
thread_local int current_device = 0;

// Runs one call of the runtime, unless it is the one that is to fail.
template <class Call>
cudaError_t counted(Call&& call) {
  const std::lock_guard<std::mutex> lock(mutex);
  if (settings.devices <= 0) return settings.devices < 0 ? cudaErrorInsufficientDriver : cudaErrorNoDevice;
  last_fault.clear();
  if (counts.runtime_calls++ == settings.fail_after) last_fault = "a planted failure";
  if (last_fault.empty()) call();
  return last_fault.empty() ? cudaSuccess : cudaErrorLaunchFailure;
}

template <class Work>
cudaError_t queue(cudaStream_t stream, Work work) {
  return counted([&] { queues[stream].push_back([work] { return work(), std::string(); }); });
}

}  // namespace

void register_memory(std::uintptr_t start, std::size_t bytes, int device) {
  const std::lock_guard<std::mutex> lock(mutex);
  if (device < 0) {
    allocations.erase(start);
  } else {
    allocations[start] = {bytes, device};
  }
}

cudaError_t describe_kernel(cudaFuncAttributes* attributes) {
  if (settings.architecture == 0) return cudaErrorUnsupportedPtxVersion;
  return counted([&] { attributes->ptxVersion = settings.architecture; });
}

cudaError_t queue_launch(std::function<void()> kernel, dim3 grid, dim3 block, std::size_t shared, cudaStream_t stream) {
  if (grid.x == 0 || block.x == 0 || block.x > 1024 || block.x % 32 != 0 || shared > 48 * 1024) {
    return cudaErrorInvalidConfiguration;
  }
  return counted([&] {
    counts.last_stream = reinterpret_cast<std::uintptr_t>(stream);
    counts.last_device = current_device;
    queues[stream].push_back([=] { return run_grid(kernel, grid.x, block.x, shared); });
  });
}

}  // namespace emulator

using namespace emulator;

const char* cudaGetErrorName(cudaError_t status) {
  switch (status) {
    case cudaErrorInsufficientDriver:
      return "cudaErrorInsufficientDriver";
    case cudaErrorNoDevice:
      return "cudaErrorNoDevice";
    case cudaErrorInvalidConfiguration:
      return "cudaErrorInvalidConfiguration";
    case cudaErrorUnsupportedPtxVersion:
      return "cudaErrorUnsupportedPtxVersion";
    default:
      return "cudaErrorLaunchFailure";
  }
}

const char* cudaGetErrorString(cudaError_t) { return last_fault.c_str(); }
cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaGetDeviceCount(int* count) {
  return counted([&] { *count = settings.devices; });
}
cudaError_t cudaGetDevice(int* device) {
  return counted([&] { *device = current_device; });
}
cudaError_t cudaSetDevice(int device) {
  return counted([&] { current_device = device; });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return counted([&] {
    *attributes = {cudaMemoryTypeUnregistered, -2};
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    auto above = allocations.upper_bound(address);
    if (above == allocations.begin()) return;
    const auto& [start, allocation] = *--above;
    if (address < start + allocation.bytes) *attributes = {cudaMemoryTypeDevice, allocation.device};
  });
}

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) {
  return counted([&] {
    *pointer = std::memset(std::malloc(bytes), 0xff, bytes);
    allocations[reinterpret_cast<std::uintptr_t>(*pointer)] = {bytes, current_device};
  });
}

cudaError_t cudaFree(void* pointer) {
  register_memory(reinterpret_cast<std::uintptr_t>(pointer), 0, -1);
  std::free(pointer);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* to, int byte, std::size_t bytes, cudaStream_t stream) {
  return queue(stream, [=] { std::memset(to, byte, bytes); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind, cudaStream_t stream) {
  return queue(stream, [=] { std::memcpy(to, from, bytes); });
}

// After a failure the rest of the queue is dropped, as a device would.
cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  ++emulator::counts.waits;
  const cudaError_t status = counted([&] {
    for (const auto& work : queues[stream]) {
      if (last_fault.empty()) last_fault = work();
    }
  });
  queues.erase(stream);
  return status;
}
