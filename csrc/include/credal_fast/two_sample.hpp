// The permutation test of whether two samples come from one distribution.
#pragma once

#include <cstdint>
#include <vector>

#include "credal_fast/export.hpp"
#include "credal_fast/kernel.hpp"
#include "credal_fast/runtime.hpp"
#include "credal_fast/views.hpp"

namespace credal_fast {

struct Permutations {
  Index count = 999;
  double alpha = 0.05;
  std::uint64_t seed = 0;  // gives the same permutations as in Python
};

struct PermutationTest {
  double statistic = 0;  // the unbiased MMD²
  double pvalue = 1;     // (1 + the permutations that reach the statistic) / (1 + count); ties count
  bool reject = false;   // pvalue <= alpha, which is statistic > threshold
  double threshold = 0;  // infinite if the permutations are too few to reject
  std::vector<double> null_distribution;
};

// Exact at any size, if the kernel does not depend on which sample a row is in; median_bandwidth({x, y}) does not.
// Each kernel value is computed once, in O((m + n) (columns + count / 8)) memory.
CREDAL_FAST_API PermutationTest permutation_test(MatrixView x, MatrixView y, const Kernel& kernel,
                                                 const Permutations& permutations = {}, const Options& options = {});

}  // namespace credal_fast
