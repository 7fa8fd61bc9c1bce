// One call's use of the CUDA runtime: its device, stream, workspace and progress. Every status is checked.
#pragma once

#include <cuda_runtime.h>

#include <memory>
#include <utility>
#include <vector>

#include "common/checks.hpp"
#include "credal_fast/cuda.hpp"

namespace credal_fast::cuda {

using detail::require;

constexpr int kThreads = 256;  // in every block
constexpr int kWarp = 32;

constexpr Index ceil_div(Index count, Index size) { return (count + size - 1) / size; }

void check(cudaError_t status, const char* action);

// An input holds a NaN or an infinity.
class NotFinite : public std::invalid_argument {
 public:
  using std::invalid_argument::invalid_argument;
};

class Run {
 public:
  // Selects the device that holds `sample`, until the end of the call.
  Run(const Options& options, const MatrixView& sample, const char* name);
  ~Run();
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  const Options& options() const { return options_; }
  void require_on_device(const void* pointer, const char* name) const;

  // Uninitialised memory that lasts until the call ends, or until release_if_large.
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
  void clear(double* values, Index count) {
    check(cudaMemsetAsync(values, 0, count * sizeof(double), stream()), "clearing memory");
  }
  template <class T>
  const T* upload(const T* values, Index count) {
    return count == 0 ? nullptr : static_cast<const T*>(upload_bytes(values, count * sizeof(T)));
  }
  // Waits for the stream.
  template <class T>
  std::vector<T> download(const T* values, Index count) {
    std::vector<T> copy(count);
    wait(copy.data(), values, count * sizeof(T));
    return copy;
  }

  template <class Arguments>
  void launch(void (*kernel)(Arguments), Index blocks, Arguments arguments, std::size_t shared_bytes = 0) {
    require(blocks < (Index{1} << 31), "the samples are too large for one launch");
    void* pointers[] = {&arguments};
    // Before CUDA 12.6 the template takes a pointer to const, from which a function's type cannot be deduced.
    check(cudaLaunchKernel<void(Arguments)>(kernel, dim3(static_cast<unsigned>(blocks)), dim3(kThreads), pointers,
                                            shared_bytes, stream()),
          "launching a kernel");
  }

  // Waits for the stream, if it has work, and throws if a watched input turned out not to be finite.
  void wait() { wait(nullptr, nullptr, 0); }

  // Kernels leave their findings in these, which come back with the next wait.
  // Set to 1 on writing a value that is not finite.
  int* overflow_flag() { return &status()->overflow; }
  // Set to 1 on reading a value that may not be finite.
  int* suspicion_flag() { return &status()->suspicion; }
  // Lowered to the row-major position of a value that is not finite, in the input of this name.
  unsigned long long* watch(const char* name, Index columns);

  bool is_suspicious() const { return seen_.suspicion == 1; }
  // Waits, and throws after an overflow.
  void finish();

  // From now on, fractions are those of a step that takes the given share of the call, after the previous step.
  void begin_step(double share);
  // Waits for the stream first, if anybody listens.
  void report(double fraction);

  // After a step, `release_if_large(mark)` frees what was allocated since `mark()`. That takes a wait, so a small
  // workspace stays until the call ends.
  struct Mark {
    std::size_t pieces, bytes;
  };
  Mark mark() const { return {workspace_.size(), allocated_}; }
  void release_if_large(Mark mark);

 private:
  static constexpr int kMostWatched = 4;
  struct Status {  // starts with all bits set
    unsigned long long positions[kMostWatched];
    int overflow, suspicion;
  };

  Status* status();
  void wait(void* to, const void* from, std::size_t bytes);
  // For work that is about to be queued.
  cudaStream_t stream() {
    busy_ = true;
    return static_cast<cudaStream_t>(options_.stream);
  }
  std::shared_ptr<void> obtain(std::size_t bytes) const;
  void* allocate_bytes(std::size_t bytes);
  const void* upload_bytes(const void* values, std::size_t bytes);

  const Options& options_;
  bool busy_ = false;
  int device_ = 0, previous_device_ = 0;
  std::vector<std::shared_ptr<void>> workspace_;  // also the host copies that uploads read
  std::size_t allocated_ = 0;
  std::shared_ptr<void> status_;
  Status seen_{};
  std::vector<std::pair<const char*, Index>> watched_;
  double step_start_ = 0, step_share_ = 1, next_start_ = 0;
};

}  // namespace credal_fast::cuda
