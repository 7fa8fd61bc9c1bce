// What a training step asks for, on a batch of problems: MMD² with its gradient, the kernel product, and its gradient.
//
// Each function returns false, with its results void, for a batch that it leaves to the general primitives: values that
// are not finite, a kernel that does not suit cpu/form.hpp or the rows' type, or distant clusters.
#pragma once

#include <optional>
#include <vector>

#include "credal_fast/kernel.hpp"
#include "credal_fast/runtime.hpp"

namespace credal_fast::detail {

// Every matrix here holds one problem after another. All are row-major, and of one type: float32 or float64.
struct Batch {
  Index problems;
  std::vector<Kernel> kernels;  // one for all problems, or one for each
  MatrixView x, y;
};

// Where the gradients by the rows go, if they are wanted.
struct RowGradients {
  std::optional<MutableMatrixView> x, y;
};

// A problem's row of the float64 `out` gets MMD², then its derivative by the logarithm of each term's sigma. This also
// returns false where a bounded kernel's values may all vanish, or all be 1, since that deserves a warning.
bool batch_mmd2(const Batch& batch, bool unbiased, MutableMatrixView out, const RowGradients& gradients,
                const Options& options);

// out = K(x, y) v
bool batch_product(const Batch& batch, MatrixView v, MutableMatrixView out, const Options& options);

// The gradients of the sum of outer * (K(x, y) v), for arguments that gave a product.
bool batch_product_gradients(const Batch& batch, MatrixView outer, MatrixView v, const RowGradients& gradients,
                             const Options& options);

}  // namespace credal_fast::detail
