// The permutation test of whether two samples come from one distribution.
#pragma once

#include <cstdint>
#include <vector>

#include "credal_fast/export.hpp"
#include "credal_fast/kernel.hpp"
#include "credal_fast/runtime.hpp"
#include "credal_fast/views.hpp"

namespace credal_fast {

constexpr Index kAutomaticBins = -1, kSingleRows = 0;

struct Permutations {
  Index count = 999;
  double alpha = 0.05;
  std::uint64_t seed = 0;  // gives the same permutations as in Python
  // Each sample's rows go at random into bins of one size, which are permuted whole. This is how many bins the smaller
  // sample fills at least. Automatic bins are for samples of over 2,048 rows together.
  Index bins = kAutomaticBins;
};

struct PermutationTest {
  double statistic = 0;  // the unbiased MMD²
  double pvalue = 1;     // (1 + the permutations that reach the statistic) / (1 + count); ties count
  bool reject = false;   // pvalue <= alpha, which is statistic > threshold
  double threshold = 0;  // infinite if the permutations are too few to reject
  std::vector<double> null_distribution;
  Index bin_size = 1;  // the rows that were permuted together
};

// Exact at any size, if the kernel does not depend on which sample a row is in; median_bandwidth({x, y}) does not.
// Each kernel value is computed once. Beside a copy of the rows, memory is (m + n) count / 8 bytes for single rows, and
// 24 bytes for each pair of bins.
CREDAL_FAST_API PermutationTest permutation_test(MatrixView x, MatrixView y, const Kernel& kernel,
                                                 const Permutations& permutations = {}, const Options& options = {});

}  // namespace credal_fast
