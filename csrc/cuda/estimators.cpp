#include "cuda/estimators.hpp"

#include <algorithm>

#include "cuda/scan.hpp"

namespace credal_fast::cuda {

void sum_pairs(Run& run, const Prepared& plan, const MatrixView& x, const MatrixView* y, const double* x_weights,
               const double* y_weights, double* out) {
  const Sample rows = Sample::whole(x), columns = Sample::whole(y ? *y : x);
  if (x_weights == nullptr && y_weights == nullptr)
    return sum_batches(run, plan, rows, y ? &columns : nullptr, {out, 1, 2});
  const Grouped other{columns, {&columns.rows, 1}, y_weights};
  sum_by_group(run, plan, {rows, {&rows.rows, 1}, x_weights}, y ? &other : nullptr, false, out);
}

ExactSums exact_sums(Run& run, const Kernel& kernel, const MatrixView& x, const MatrixView& y, const double* x_weights,
                     const double* y_weights) {
  check_finite(run, x, "x");
  check_finite(run, y, "y");
  const Prepared plan = prepare(run, kernel, {x, y});
  const double x_share = static_cast<double>(x.rows()) / static_cast<double>(x.rows() + y.rows());
  double* out = run.filled<double>(9, 0);
  run.begin_step(x_share * x_share);
  sum_pairs(run, plan, x, nullptr, x_weights, nullptr, out);
  run.begin_step((1 - x_share) * (1 - x_share));
  sum_pairs(run, plan, y, nullptr, y_weights, nullptr, out + 3);
  run.begin_step(2 * x_share * (1 - x_share));
  sum_pairs(run, plan, x, &y, x_weights, y_weights, out + 6);
  const std::vector<double> sums = run.download(out, 9);
  run.finish();
  return {{sums[0], sums[1]}, {sums[3], sums[4]}, sums[6]};
}

Sample batches_of(Run& run, const MatrixView& sample, std::optional<std::uint64_t> seed, std::uint64_t stream,
                  Index count, Index size) {
  return {sample, seed ? shuffled_order(run, {sample.rows(), *seed, stream}, 0, count * size) : nullptr, count, size};
}

// Memory sets the speed, so a sample is searched apart only if the estimator leaves some of it unread, or is
// suspicious.
TermSummary linear_estimate(Run& run, const Kernel& kernel, const MatrixView& x, const MatrixView& y,
                            std::optional<std::uint64_t> seed) {
  const Index count = std::min(x.rows(), y.rows()) / 2;
  const bool sees_all_columns = std::any_of(kernel.terms().begin(), kernel.terms().end(),
                                            [](const Kernel::Term& term) { return term.columns.empty(); });
  const auto search = [&](bool those_read) {
    if ((sees_all_columns && x.rows() == 2 * count) == those_read) check_finite(run, x, "x");
    if ((sees_all_columns && y.rows() == 2 * count) == those_read) check_finite(run, y, "y");
  };
  search(false);
  const Prepared plan = prepare(run, kernel, {x, y});
  const Sample x_rows = batches_of(run, x, seed, detail::kShuffleX, count, 2);
  const Sample y_rows = batches_of(run, y, seed, detail::kShuffleY, count, 2);
  double* terms = run.allocate<double>(count);
  linear_terms(run, plan, x_rows, y_rows, terms);
  const TermSummary summary = summarise(run, terms, count);
  if (run.is_suspicious()) search(true);
  run.finish();
  return summary;
}

}  // namespace credal_fast::cuda
