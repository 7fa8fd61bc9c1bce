#include "common/estimators.hpp"

#include <algorithm>
#include <cmath>

#include "common/total.hpp"

namespace credal_fast::detail {
namespace {

// Pairwise, so that millions of equal terms do not drift.
double sum(const double* values, std::size_t count) {
  if (count > 64) return sum(values, count / 2) + sum(values + count / 2, count - count / 2);
  double total = 0;
  for (std::size_t i = 0; i < count; ++i) total += values[i];
  return total;
}

}  // namespace

Index check_estimate(const Estimate& estimate, Index m, Index n) {
  const Index smaller = std::min(m, n);
  require(estimate.estimator == Estimator::biased || smaller >= 2, m < n ? "x" : "y",
          " needs at least 2 rows for this estimator, got ", smaller);
  require(estimate.block_size == 0 || estimate.estimator == Estimator::block,
          "block_size applies only to the block estimator");
  if (estimate.estimator == Estimator::unbiased || estimate.estimator == Estimator::biased) return 0;
  require(estimate.x_weights.empty() && estimate.y_weights.empty(), "the linear and block estimators take no weights");
  if (estimate.estimator == Estimator::linear) return 2;
  if (estimate.block_size == 0) return std::max<Index>(2, static_cast<Index>(std::sqrt(static_cast<double>(smaller))));
  require(estimate.block_size >= 2 && estimate.block_size <= smaller, "block_size must be from 2 to ", smaller,
          ", got ", estimate.block_size);
  return estimate.block_size;
}

RowWeights::RowWeights(Span<double> given, const char* name, Index rows, Estimator estimator)
    : total_(static_cast<double>(rows)), off_diagonal_(total_ * (total_ - 1)) {
  if (given.empty()) return;
  require_per_row(given, name, rows);
  double largest = 0;
  for (Index i = 0; i < rows; ++i) {
    require(std::isfinite(given[i]) && given[i] >= 0, name, " must be finite and not negative, got ", given[i],
            " in row ", i);
    largest = std::max(largest, given[i]);
  }
  require(largest > 0, name, " must not be all zero");
  values_.resize(rows);
  total_ = off_diagonal_ = 0;
  for (Index i = 0; i < rows; ++i) {
    values_[i] = given[i] / largest;
    off_diagonal_ += 2 * values_[i] * total_;  // total² - sum of squares would cancel when one weight dominates
    total_ += values_[i];
  }
  require(estimator == Estimator::biased || off_diagonal_ > 1e-280, name,
          " must be positive on at least 2 rows for the unbiased estimator");
}

double RowWeights::mean(SelfSums sums, Estimator estimator) const {
  return estimator == Estimator::biased ? (sums.off_diagonal + sums.diagonal) / (total_ * total_)
                                        : sums.off_diagonal / off_diagonal_;
}

double combine_means(double x_mean, double y_mean, double cross_mean, Estimator estimator, const Kernel& kernel) {
  const double value = checked_finite(x_mean + y_mean - 2 * cross_mean);
  const bool is_norm = std::all_of(kernel.terms().begin(), kernel.terms().end(),
                                   [](const Kernel::Term& term) { return term.coef0 >= 0; });
  return estimator == Estimator::biased && is_norm ? std::max(value, 0.0) : value;
}

double mean_of_terms(const std::vector<double>& terms) {
  return checked_finite(sum(terms.data(), terms.size()) / static_cast<double>(terms.size()));
}

double mean_of_blocks(const std::vector<BlockSums>& blocks, Index block_size) {
  const auto size = static_cast<double>(block_size);
  std::vector<double> terms;
  terms.reserve(blocks.size());
  for (const BlockSums& block : blocks) {
    terms.push_back((block.x.off_diagonal + block.y.off_diagonal) / (size * (size - 1)) -
                    2 * block.cross / (size * size));
  }
  return mean_of_terms(terms);
}

}  // namespace credal_fast::detail
