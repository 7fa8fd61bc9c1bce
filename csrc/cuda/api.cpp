// The functions of credal_fast/cuda.hpp: they check their arguments, and assemble results from the primitives.
#include <algorithm>

#include "common/estimators.hpp"
#include "common/philox.hpp"
#include "cuda/primitives.hpp"
#include "cuda/scan.hpp"

namespace credal_fast::cuda {
namespace {

void check_input(Run& run, const MatrixView& matrix, const char* name) {
  run.require_on_device(matrix.data(), name);
  if (!run.options().check_finite) return;
  const Index row = first_nonfinite_row(run, matrix);
  require(row < 0, name, " has a non-finite value in row ", row);
}

void check_samples(Run& run, const MatrixView& x, const MatrixView& y) {
  detail::require_same_width(x, "x", y, "y");
  check_input(run, x, "x");
  check_input(run, y, "y");
}

void check_output(Run& run, const MutableMatrixView& out, Index rows, Index cols) {
  detail::require_shape(out, "out", rows, cols);
  run.require_on_device(out.data(), "out");
}

const double* checked_weights(Run& run, Span<double> weights, const char* name, Index rows) {
  detail::require_per_row(weights, name, rows);
  if (weights.empty()) return nullptr;
  check_input(run, {weights.data(), rows, 1}, name);
  return weights.data();
}

double exact_mmd2(Run& run, const MatrixView& x, const MatrixView& y, const Kernel& kernel, const Estimate& estimate) {
  const Estimator estimator = estimate.estimator;
  const detail::RowWeights x_weights(estimate.x_weights, "x_weights", x.rows(), estimator);
  const detail::RowWeights y_weights(estimate.y_weights, "y_weights", y.rows(), estimator);
  const double* wx = run.upload(x_weights.values().data(), x_weights.values().size());
  const double* wy = run.upload(y_weights.values().data(), y_weights.values().size());
  const Prepared plan = prepare(run, kernel, {x, y});
  const double x_share = static_cast<double>(x.rows()) / static_cast<double>(x.rows() + y.rows());
  run.begin_step(x_share * x_share);
  const double x_mean = x_weights.mean(sum_pairs(run, plan, x, nullptr, wx, nullptr), estimator);
  run.begin_step((1 - x_share) * (1 - x_share));
  const double y_mean = y_weights.mean(sum_pairs(run, plan, y, nullptr, wy, nullptr), estimator);
  run.begin_step(2 * x_share * (1 - x_share));
  const double cross = sum_pairs(run, plan, x, &y, wx, wy).off_diagonal;
  run.finish();
  return detail::combine_means(x_mean, y_mean, cross / (x_weights.total() * y_weights.total()), estimator, kernel);
}

double paired_mmd2(Run& run, const MatrixView& x, const MatrixView& y, const Kernel& kernel, const Estimate& estimate,
                   Index size) {
  const Index count = std::min(x.rows(), y.rows()) / size;
  const auto batches = [&](const MatrixView& sample, detail::Stream stream) {
    if (!estimate.shuffle) return Sample{sample, nullptr, count, size};
    const std::vector<Index> order = keyed_shuffle(sample.rows(), estimate.seed, stream);
    return Sample{sample, run.upload(order.data(), count * size), count, size};
  };
  const Sample x_rows = batches(x, detail::kShuffleX), y_rows = batches(y, detail::kShuffleY);
  const Prepared plan = prepare(run, kernel, {x, y});
  if (estimate.estimator == Estimator::linear) {
    double* terms = run.allocate<double>(count);
    linear_terms(run, plan, x_rows, y_rows, terms);
    run.finish();
    return detail::mean_of_terms(run.download(terms, count));
  }
  static_assert(sizeof(BlockSums) == 5 * sizeof(double));
  auto* sums = run.allocate<BlockSums>(count);
  block_sums(run, plan, x_rows, y_rows, reinterpret_cast<double*>(sums));
  run.finish();
  return detail::mean_of_blocks(run.download(sums, count), size);
}

}  // namespace

void gram(MatrixView x, MatrixView y, const Kernel& kernel, MutableMatrixView out, const Options& options) {
  Run run(options, x, "x");
  check_samples(run, x, y);
  check_output(run, out, x.rows(), y.rows());
  store_gram(run, prepare(run, kernel, {x, y}), x, &y, out);
  run.finish();
}

void gram(MatrixView x, const Kernel& kernel, MutableMatrixView out, const Options& options) {
  Run run(options, x, "x");
  check_input(run, x, "x");
  check_output(run, out, x.rows(), x.rows());
  store_gram(run, prepare(run, kernel, {x}), x, nullptr, out);
  run.finish();
}

void gram_product(MatrixView x, MatrixView y, const Kernel& kernel, MatrixView v, MutableMatrixView out,
                  const Options& options) {
  Run run(options, x, "x");
  check_samples(run, x, y);
  detail::require_shape(v, "v", y.rows(), v.cols());
  check_input(run, v, "v");
  check_output(run, out, x.rows(), v.cols());
  multiply(run, prepare(run, kernel, {x, y}), x, y, &v, out);
  run.finish();
}

double cross_sum(MatrixView x, MatrixView y, const Kernel& kernel, Span<double> x_weights, Span<double> y_weights,
                 const Options& options) {
  Run run(options, x, "x");
  check_samples(run, x, y);
  const double* wx = checked_weights(run, x_weights, "x_weights", x.rows());
  const double* wy = checked_weights(run, y_weights, "y_weights", y.rows());
  const double sum = sum_pairs(run, prepare(run, kernel, {x, y}), x, &y, wx, wy).off_diagonal;
  run.finish();
  return sum;
}

SelfSums self_sums(MatrixView x, const Kernel& kernel, Span<double> weights, const Options& options) {
  Run run(options, x, "x");
  check_input(run, x, "x");
  const double* w = checked_weights(run, weights, "weights", x.rows());
  const SelfSums sums = sum_pairs(run, prepare(run, kernel, {x}), x, nullptr, w, nullptr);
  run.finish();
  return sums;
}

double mmd2(MatrixView x, MatrixView y, const Kernel& kernel, const Estimate& estimate, const Options& options) {
  Run run(options, x, "x");
  check_samples(run, x, y);
  const Index size = detail::check_estimate(estimate, x.rows(), y.rows());
  return size == 0 ? exact_mmd2(run, x, y, kernel, estimate) : paired_mmd2(run, x, y, kernel, estimate, size);
}

double median_distance(MatrixView x, Distance distance, const Options& options) {
  Run run(options, x, "x");
  check_input(run, x, "x");
  return select_median(run, x, detail::metric_of(distance));
}

}  // namespace credal_fast::cuda
