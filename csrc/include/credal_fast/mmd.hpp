// Estimators of the squared maximum mean discrepancy, the witness function and the median heuristic.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "credal_fast/export.hpp"
#include "credal_fast/kernel.hpp"
#include "credal_fast/runtime.hpp"
#include "credal_fast/views.hpp"

namespace credal_fast {

// linear and block take equally many rows from each sample, and leave out those that fill no pair or block: random
// ones, or the last ones without the shuffle.
enum class Estimator { unbiased, biased, linear, block };

struct Estimate {
  Estimator estimator = Estimator::unbiased;
  Span<double> x_weights, y_weights;  // unbiased and biased only: non-negative, normalised to sum 1
  Index block_size = 0;               // block only; 0: the square root of the smaller size
  bool shuffle = true;                // so that sorted data does not bias linear and block
  std::uint64_t seed = 0;
};

// All but the biased estimate can be negative.
CREDAL_FAST_API double mmd2(MatrixView x, MatrixView y, const Kernel& kernel, const Estimate& estimate = {},
                            const Options& options = {});

// mean k(x, a) - mean k(y, a) for each row a of `at`.
CREDAL_FAST_API std::vector<double> witness(MatrixView x, MatrixView y, MatrixView at, const Kernel& kernel,
                                            const Options& options = {});

enum class Distance { euclidean, manhattan };

// The median of the positive distances between rows, or 0 if there is none. Exact, in bounded memory.
CREDAL_FAST_API double median_distance(MatrixView x, Distance distance = Distance::euclidean,
                                       const Options& options = {});

struct Median {
  Distance distance = Distance::euclidean;
  Index max_rows = 1000;  // with more rows, a subsample that does not depend on their order; 0: all
  std::uint64_t seed = 0;
};

// The median positive distance among the pooled rows of the samples, or 1 if all rows are equal.
CREDAL_FAST_API double median_bandwidth(const std::vector<MatrixView>& samples, const Median& median = {},
                                        const Options& options = {});

// A copy of one sample, packed and summed once, to compare many others with.
class CREDAL_FAST_API Reference {
 public:
  Reference(MatrixView x, const Kernel& kernel, const Options& options = {});

  // The estimator is unbiased or biased.
  double mmd2(MatrixView y, Estimator estimator = Estimator::unbiased, const Options& options = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace credal_fast
