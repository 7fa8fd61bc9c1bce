// The sums of kernel values that estimators and bounds are made of. Absent weights are ones; they may have any sign.
#pragma once

#include <cstdint>
#include <vector>

#include "credal_fast/export.hpp"
#include "credal_fast/kernel.hpp"
#include "credal_fast/runtime.hpp"
#include "credal_fast/views.hpp"

namespace credal_fast {

// The sum of x_weights[i] y_weights[j] k(x_i, y_j).
CREDAL_FAST_API double cross_sum(MatrixView x, MatrixView y, const Kernel& kernel, Span<double> x_weights = {},
                                 Span<double> y_weights = {}, const Options& options = {});

// The sum of weights[i] weights[j] k(x_i, x_j), over i != j and over i == j.
struct SelfSums {
  double off_diagonal = 0;
  double diagonal = 0;
};
CREDAL_FAST_API SelfSums self_sums(MatrixView x, const Kernel& kernel, Span<double> weights = {},
                                   const Options& options = {});

// Of K(x, x), diagonal included.
struct SelfMoments {
  std::vector<double> row_sums;
  double sum_of_squares = 0;
};
CREDAL_FAST_API SelfMoments self_moments(MatrixView x, const Kernel& kernel, const Options& options = {});

// A permutation of 0..count-1 from Philox4x64-10 with the key (seed, stream).
CREDAL_FAST_API std::vector<Index> permutation(Index count, std::uint64_t seed, std::uint64_t stream = 0);

// The order in which mmd2's linear and block estimators take x (stream 0) and y (stream 1), without storing it.
CREDAL_FAST_API std::vector<Index> keyed_shuffle(Index count, std::uint64_t seed, std::uint64_t stream = 0);

// The next two take each sample's rows in the given order, or as they stand if it is absent.

// k(a, a') + k(b, b') - k(a, b') - k(a', b) for the min(m, n) / 2 consecutive pairs (a, a') of x and (b, b') of y.
CREDAL_FAST_API std::vector<double> linear_terms(MatrixView x, MatrixView y, const Kernel& kernel,
                                                 Span<Index> x_order = {}, Span<Index> y_order = {},
                                                 const Options& options = {});

// The sums within and between the min(m, n) / block_size pairs of consecutive blocks.
struct BlockSums {
  SelfSums x, y;
  double cross = 0;
};
CREDAL_FAST_API std::vector<BlockSums> block_sums(MatrixView x, MatrixView y, const Kernel& kernel, Index block_size,
                                                  Span<Index> x_order = {}, Span<Index> y_order = {},
                                                  const Options& options = {});

}  // namespace credal_fast
