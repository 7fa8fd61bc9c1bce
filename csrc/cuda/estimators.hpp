// Whole estimators. Each also checks that x and y are finite, if the options ask, and as a rule waits only once.
#pragma once

#include <cstdint>
#include <optional>

#include "cuda/primitives.hpp"
#include "cuda/rows.hpp"

namespace credal_fast::cuda {

struct ExactSums {
  SelfSums x, y;
  double cross;
};

ExactSums exact_sums(Run& run, const Kernel& kernel, const MatrixView& x, const MatrixView& y,
                     const double* x_weights = nullptr, const double* y_weights = nullptr);

// `count` batches of `size` rows: in order without a seed, and otherwise shuffled on that stream.
Sample batches_of(Run& run, const MatrixView& sample, std::optional<std::uint64_t> seed, std::uint64_t stream,
                  Index count, Index size);

TermSummary linear_estimate(Run& run, const Kernel& kernel, const MatrixView& x, const MatrixView& y,
                            std::optional<std::uint64_t> seed);

}  // namespace credal_fast::cuda
