// One call's use of the CUDA runtime: its device, stream, workspace and progress. Every status is checked.
#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <vector>

#include "common/checks.hpp"
#include "credal_fast/cuda.hpp"

namespace credal_fast::cuda {

using detail::require;

constexpr int kThreads = 256;  // in every block
constexpr int kWarp = 32;

constexpr Index ceil_div(Index count, Index size) { return (count + size - 1) / size; }

void check(cudaError_t status, const char* action);

class Run {
 public:
  // Selects the device that holds `sample`, until the end of the call.
  Run(const Options& options, const MatrixView& sample, const char* name);
  ~Run();
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  const Options& options() const { return options_; }
  void require_on_device(const void* pointer, const char* name) const;

  // Uninitialised memory that lasts until the innermost Scope, or else the call, ends.
  template <class T>
  T* allocate(Index count) {
    return static_cast<T*>(allocate_bytes(count * sizeof(T)));
  }
  template <class T>
  T* filled(Index count, unsigned char byte) {
    T* values = allocate<T>(count);
    check(cudaMemsetAsync(values, byte, count * sizeof(T), stream()), "clearing memory");
    return values;
  }
  template <class T>
  const T* upload(const T* values, Index count) {
    return count == 0 ? nullptr : static_cast<const T*>(upload_bytes(values, count * sizeof(T)));
  }
  // Waits for the stream.
  template <class T>
  std::vector<T> download(const T* values, Index count) {
    std::vector<T> copy(count);
    check(cudaMemcpyAsync(copy.data(), values, count * sizeof(T), cudaMemcpyDeviceToHost, stream()), "copying back");
    wait();
    return copy;
  }

  template <class Arguments>
  void launch(void (*kernel)(Arguments), Index blocks, Arguments arguments, std::size_t shared_bytes = 0) {
    require(blocks < (Index{1} << 31), "the samples are too large for one launch");
    void* pointers[] = {&arguments};
    check(
        cudaLaunchKernel(kernel, dim3(static_cast<unsigned>(blocks)), dim3(kThreads), pointers, shared_bytes, stream()),
        "launching a kernel");
  }

  void wait();

  // A kernel sets this to 1 when it writes a value that is not finite.
  int* overflow_flag();
  // Waits for the stream, and throws if the flag is set.
  void finish();

  // From now on, fractions are those of a step that takes the given share of the call, after the previous step.
  void begin_step(double share);
  // Waits for the stream first, if anybody listens.
  void report(double fraction);

  // Releases, at its end, the workspace allocated during its life. Wait before that, to hear of any failure.
  class Scope {
   public:
    explicit Scope(Run& run) : run_(run), kept_(run.workspace_.size()) {}
    ~Scope() { run_.release(kept_); }

   private:
    Run& run_;
    std::size_t kept_;
  };

 private:
  // For work that is about to be queued.
  cudaStream_t stream() {
    busy_ = true;
    return static_cast<cudaStream_t>(options_.stream);
  }
  void release(std::size_t kept) noexcept;
  std::shared_ptr<void> obtain(std::size_t bytes) const;
  void* allocate_bytes(std::size_t bytes);
  const void* upload_bytes(const void* values, std::size_t bytes);

  const Options& options_;
  bool busy_ = false;
  int device_ = 0, previous_device_ = 0;
  std::vector<std::shared_ptr<void>> workspace_;  // also the host copies that uploads read
  std::shared_ptr<void> flag_;
  double step_start_ = 0, step_share_ = 1, next_start_ = 0;
};

}  // namespace credal_fast::cuda
