// Samples in the memory of a CUDA device: the target credal_fast::cuda. Using it needs no CUDA header or compiler.
//
// Views and spans point to device or managed memory, all on one device, except where a comment says otherwise. Work is
// queued on Options::stream, and a function returns once that stream has finished it. Accuracy and exceptions are those
// of credal_fast.hpp, and results are bitwise equal across runs on one device.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <stdexcept>

#include "credal_fast/export.hpp"
#include "credal_fast/kernel.hpp"
#include "credal_fast/mmd.hpp"
#include "credal_fast/runtime.hpp"
#include "credal_fast/sums.hpp"
#include "credal_fast/two_sample.hpp"
#include "credal_fast/views.hpp"

namespace credal_fast::cuda {

// A call to the CUDA runtime failed.
class CREDAL_FAST_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class CREDAL_FAST_API OutOfMemory : public Error {
 public:
  using Error::Error;
};

struct Options {
  void* stream = nullptr;  // a cudaStream_t of the samples' device
  Precision precision = Precision::automatic;
  // Clear it only for inputs that are known to be finite; results on others are then meaningless.
  bool check_finite = true;
  // Whether float32 distances may use the tensor cores of sm_80 and later. The accuracy promise holds either way.
  bool tensor_cores = true;
  // Device workspace, aligned to 16 bytes and usable on the stream. It is released before the call returns. By default,
  // cudaMalloc.
  std::function<std::shared_ptr<void>(std::size_t bytes)> allocate;
  // Called between the launches of a long call, with the fraction done. Throw from it to stop the call.
  std::function<void(double)> progress;
};

// The number of devices. Throws Error, with the runtime's reason, if there is no usable driver or no device.
CREDAL_FAST_API int device_count();

// These mean what their namesakes in gram.hpp, sums.hpp, mmd.hpp and two_sample.hpp mean.

CREDAL_FAST_API void gram(MatrixView x, MatrixView y, const Kernel& kernel, MutableMatrixView out,
                          const Options& options = {});
CREDAL_FAST_API void gram(MatrixView x, const Kernel& kernel, MutableMatrixView out, const Options& options = {});

CREDAL_FAST_API void gram_product(MatrixView x, MatrixView y, const Kernel& kernel, MatrixView v, MutableMatrixView out,
                                  const Options& options = {});

CREDAL_FAST_API double cross_sum(MatrixView x, MatrixView y, const Kernel& kernel, Span<double> x_weights = {},
                                 Span<double> y_weights = {}, const Options& options = {});
CREDAL_FAST_API SelfSums self_sums(MatrixView x, const Kernel& kernel, Span<double> weights = {},
                                   const Options& options = {});

// The weights of the estimate are in host memory.
CREDAL_FAST_API double mmd2(MatrixView x, MatrixView y, const Kernel& kernel, const Estimate& estimate = {},
                            const Options& options = {});

// A seed gives the same permutations as on the CPU. The workspace holds one more copy of the rows.
CREDAL_FAST_API PermutationTest permutation_test(MatrixView x, MatrixView y, const Kernel& kernel,
                                                 const Permutations& permutations = {}, const Options& options = {});

CREDAL_FAST_API double median_distance(MatrixView x, Distance distance = Distance::euclidean,
                                       const Options& options = {});

}  // namespace credal_fast::cuda
