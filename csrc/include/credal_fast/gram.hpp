// Gram matrices, and products with them. The overloads without y use x twice, and compute symmetric pairs once where
// that pays. An output may have either scalar type and any strides, and must not overlap an input.
#pragma once

#include <functional>
#include <memory>

#include "credal_fast/export.hpp"
#include "credal_fast/kernel.hpp"
#include "credal_fast/runtime.hpp"
#include "credal_fast/views.hpp"

namespace credal_fast {

// out(i, j) = k(x_i, y_j)
CREDAL_FAST_API void gram(MatrixView x, MatrixView y, const Kernel& kernel, MutableMatrixView out,
                          const Options& options = {});
CREDAL_FAST_API void gram(MatrixView x, const Kernel& kernel, MutableMatrixView out, const Options& options = {});

// Calls visit(first row, first column, block) over the whole Gram matrix, on the calling thread. A block is valid
// during its visit.
CREDAL_FAST_API void gram_blocks(MatrixView x, MatrixView y, const Kernel& kernel, Index block_size,
                                 const std::function<void(Index, Index, MatrixView)>& visit,
                                 const Options& options = {});

// out = K v, without storing K. The samples alone decide the precision.
CREDAL_FAST_API void gram_product(MatrixView x, MatrixView y, const Kernel& kernel, MatrixView v, MutableMatrixView out,
                                  const Options& options = {});
CREDAL_FAST_API void gram_product(MatrixView x, const Kernel& kernel, MatrixView v, MutableMatrixView out,
                                  const Options& options = {});

// A sample y, packed once for many calls. It keeps the view: y must outlive it and stay unchanged. A call in another
// precision or on another instruction set gives the right result, at the speed of the free function.
class CREDAL_FAST_API PackedSample {
 public:
  PackedSample(MatrixView y, const Kernel& kernel, const Options& options = {});

  // The sum of k(x_i, y_j) over all pairs.
  double cross_sum(MatrixView x, const Options& options = {}) const;
  void gram_product(MatrixView x, MatrixView v, MutableMatrixView out, const Options& options = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace credal_fast
