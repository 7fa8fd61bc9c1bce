#include "cuda/run.hpp"

#include <algorithm>
#include <string>

namespace credal_fast::cuda {
namespace {

// The emulator builds with less, so that small tests release their workspace too.
#ifndef CF_LOG2_LARGE_WORKSPACE
#define CF_LOG2_LARGE_WORKSPACE 26
#endif
constexpr std::size_t kLargeWorkspace = std::size_t{1} << CF_LOG2_LARGE_WORKSPACE;

int device_of(const void* pointer, const char* name) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, pointer), "looking up a pointer");
  require(attributes.type == cudaMemoryTypeDevice || attributes.type == cudaMemoryTypeManaged, name,
          " must be in device memory");
  return attributes.device;
}

}  // namespace

void check(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // it is reported here, so the caller's next check should not find it again
  const std::string message = std::string("CUDA failed while ") + action + ": " + cudaGetErrorString(status) + " (" +
                              cudaGetErrorName(status) + ")";
  if (status == cudaErrorMemoryAllocation) throw OutOfMemory(message);
  throw Error(message);
}

int device_count() {
  int count = 0;
  check(cudaGetDeviceCount(&count), "looking for devices");
  return count;
}

Run::Run(const Options& options, const MatrixView& sample, const char* name) : options_(options) {
  detail::require_shape(sample, name, sample.rows(), sample.cols());
  detail::require_floats(sample, name);
  check(cudaGetDevice(&previous_device_), "looking for the current device");
  device_ = device_of(sample.data(), name);
  check(cudaSetDevice(device_), "selecting the device");
}

Run::~Run() {
  if (busy_) cudaStreamSynchronize(stream());  // only if an exception is on its way
  workspace_.clear();
  status_.reset();
  if (previous_device_ != device_) cudaSetDevice(previous_device_);
}

void Run::require_on_device(const void* pointer, const char* name) const {
  const int device = device_of(pointer, name);
  require(device == device_, name, " is on device ", device, ", but the first sample is on device ", device_);
}

Run::Status* Run::status() {
  if (!status_) {
    status_ = obtain(sizeof(Status));
    check(cudaMemsetAsync(status_.get(), 0xff, sizeof(Status), stream()), "clearing memory");
  }
  return static_cast<Status*>(status_.get());
}

unsigned long long* Run::watch(const char* name, Index columns) {
  if (watched_.size() == kMostWatched) throw std::logic_error("too many inputs are watched");
  unsigned long long* position = status()->positions + watched_.size();
  watched_.emplace_back(name, columns);
  return position;
}

void Run::finish() {
  wait();
  if (seen_.overflow == 1) detail::throw_overflow();
}

void Run::begin_step(double share) {
  step_start_ = next_start_;
  step_share_ = share;
  next_start_ += share;
}

void Run::report(double fraction) {
  if (!options_.progress) return;
  wait();
  options_.progress(std::min(1.0, step_start_ + step_share_ * fraction));
}

void Run::wait(void* to, const void* from, std::size_t bytes) {
  if (!busy_ && bytes == 0) return;
  if (status_)
    check(cudaMemcpyAsync(&seen_, status_.get(), sizeof seen_, cudaMemcpyDeviceToHost, stream()), "copying back");
  if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream()), "copying back");
  check(cudaStreamSynchronize(stream()), "running a kernel");
  busy_ = false;
  for (std::size_t i = 0; i < watched_.size(); ++i) {
    if (seen_.positions[i] == ~0ull) continue;
    const auto [name, columns] = watched_[i];
    throw NotFinite(name + (" has a non-finite value in row " + std::to_string(seen_.positions[i] / columns)));
  }
}

void Run::release_if_large(Mark mark) {
  if (allocated_ - mark.bytes < kLargeWorkspace) return;
  wait();
  workspace_.resize(mark.pieces);
  allocated_ = mark.bytes;
}

std::shared_ptr<void> Run::obtain(std::size_t bytes) const {
  if (options_.allocate) {
    std::shared_ptr<void> memory = options_.allocate(bytes);
    if (!memory) throw OutOfMemory("the allocator refused " + std::to_string(bytes) + " bytes of device workspace");
    require(reinterpret_cast<std::uintptr_t>(memory.get()) % 16 == 0, "allocate must align its memory to 16 bytes");
    return memory;
  }
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), ("allocating " + std::to_string(bytes) + " bytes of workspace").c_str());
  return {memory, [](void* pointer) { cudaFree(pointer); }};
}

void* Run::allocate_bytes(std::size_t bytes) {
  allocated_ += bytes;
  return workspace_.emplace_back(obtain(bytes)).get();
}

const void* Run::upload_bytes(const void* values, std::size_t bytes) {
  const auto* first = static_cast<const char*>(values);
  const auto copy = std::make_shared<std::vector<char>>(first, first + bytes);
  workspace_.push_back(copy);
  void* memory = allocate_bytes(bytes);
  check(cudaMemcpyAsync(memory, copy->data(), bytes, cudaMemcpyHostToDevice, stream()), "copying to the device");
  return memory;
}

}  // namespace credal_fast::cuda
