// From the sums of kernel values to MMD², for any engine.
#pragma once

#include <vector>

#include "credal_fast/mmd.hpp"
#include "credal_fast/sums.hpp"

namespace credal_fast::detail {

// Checks the estimate against the sizes. Returns the rows that one term takes from each sample, for linear and block.
Index check_estimate(const Estimate& estimate, Index m, Index n);

// A sample's row weights, with the totals that turn weighted sums into means.
class RowWeights {
 public:
  RowWeights(Span<double> given, const char* name, Index rows, Estimator estimator);

  Span<double> values() const { return values_; }  // absent if none were given
  double total() const { return total_; }
  // Whether the products of two different rows' weights are so small that float32 would lose them.
  bool needs_float64() const { return off_diagonal_ < 1e-12; }
  // The sample's own term of the estimator.
  double mean(SelfSums sums, Estimator estimator) const;

 private:
  std::vector<double> values_;
  double total_, off_diagonal_;
};

// x_mean + y_mean - 2 cross_mean, checked for overflow. A biased estimate is kept from rounding below 0.
double combine_means(double x_mean, double y_mean, double cross_mean, Estimator estimator, const Kernel& kernel);

double mean_of_terms(const std::vector<double>& terms);
double mean_of_blocks(const std::vector<BlockSums>& blocks, Index block_size);

}  // namespace credal_fast::detail
