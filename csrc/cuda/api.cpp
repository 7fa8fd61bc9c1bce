// The functions of credal_fast/cuda.hpp: they check their arguments, and assemble results from the primitives.
#include <algorithm>

#include "common/estimators.hpp"
#include "common/philox.hpp"
#include "cuda/estimators.hpp"
#include "cuda/scan.hpp"

namespace credal_fast::cuda {
namespace {

void check_input(Run& run, const MatrixView& matrix, const char* name) {
  detail::require_floats(matrix, name);
  run.require_on_device(matrix.data(), name);
  check_finite(run, matrix, name);
}

void check_samples(Run& run, const MatrixView& x, const MatrixView& y) {
  detail::require_same_width(x, "x", y, "y");
  check_input(run, x, "x");
  check_input(run, y, "y");
}

// It waits for the checks of the inputs, so that a bad one leaves the output as it was.
void check_output(Run& run, const MutableMatrixView& out, Index rows, Index cols) {
  detail::require_shape(out, "out", rows, cols);
  run.require_on_device(out.data(), "out");
  run.wait();
}

const double* checked_weights(Run& run, Span<double> weights, const char* name, Index rows) {
  detail::require_per_row(weights, name, rows);
  if (weights.empty()) return nullptr;
  check_input(run, {weights.data(), rows, 1}, name);
  return weights.data();
}

SelfSums sum_once(Run& run, const Prepared& plan, const MatrixView& x, const MatrixView* y, const double* x_weights,
                  const double* y_weights) {
  double* out = run.allocate<double>(3);
  sum_pairs(run, plan, x, y, x_weights, y_weights, out);
  const std::vector<double> sums = run.download(out, 2);
  run.finish();
  return {sums[0], sums[1]};
}

double exact_mmd2(const MatrixView& x, const MatrixView& y, const Kernel& kernel, const Estimate& estimate,
                  Options options) {
  const Estimator estimator = estimate.estimator;
  const detail::RowWeights x_weights(estimate.x_weights, "x_weights", x.rows(), estimator);
  const detail::RowWeights y_weights(estimate.y_weights, "y_weights", y.rows(), estimator);
  if (estimator == Estimator::unbiased && (x_weights.needs_float64() || y_weights.needs_float64())) {
    options.precision = Precision::float64;
  }
  Run run(options, x, "x");
  run.require_on_device(y.data(), "y");
  const double* wx = run.upload(x_weights.values().data(), x_weights.values().size());
  const double* wy = run.upload(y_weights.values().data(), y_weights.values().size());
  const ExactSums sums = exact_sums(run, kernel, x, y, wx, wy);
  return detail::combine_means(x_weights.mean(sums.x, estimator), y_weights.mean(sums.y, estimator),
                               sums.cross / (x_weights.total() * y_weights.total()), estimator, kernel);
}

double paired_mmd2(Run& run, const MatrixView& x, const MatrixView& y, const Kernel& kernel, const Estimate& estimate,
                   Index size) {
  run.require_on_device(y.data(), "y");
  const auto seed = estimate.shuffle ? std::optional(estimate.seed) : std::nullopt;
  if (estimate.estimator == Estimator::linear) return linear_estimate(run, kernel, x, y, seed).mean;
  check_samples(run, x, y);
  const Index count = std::min(x.rows(), y.rows()) / size;
  const Sample x_rows = batches_of(run, x, seed, detail::kShuffleX, count, size);
  const Sample y_rows = batches_of(run, y, seed, detail::kShuffleY, count, size);
  static_assert(sizeof(BlockSums) == 5 * sizeof(double));
  auto* sums = run.allocate<BlockSums>(count);
  block_sums(run, prepare(run, kernel, {x, y}), x_rows, y_rows, reinterpret_cast<double*>(sums));
  const std::vector<BlockSums> blocks = run.download(sums, count);
  run.finish();
  return detail::mean_of_blocks(blocks, size);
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
  return sum_once(run, prepare(run, kernel, {x, y}), x, &y, wx, wy).off_diagonal;
}

SelfSums self_sums(MatrixView x, const Kernel& kernel, Span<double> weights, const Options& options) {
  Run run(options, x, "x");
  check_input(run, x, "x");
  const double* w = checked_weights(run, weights, "weights", x.rows());
  return sum_once(run, prepare(run, kernel, {x}), x, nullptr, w, nullptr);
}

double mmd2(MatrixView x, MatrixView y, const Kernel& kernel, const Estimate& estimate, const Options& options) {
  detail::require_same_width(x, "x", y, "y");
  detail::require_floats(y, "y");
  const Index size = detail::check_estimate(estimate, x.rows(), y.rows());
  if (size == 0) return exact_mmd2(x, y, kernel, estimate, options);
  Run run(options, x, "x");
  return paired_mmd2(run, x, y, kernel, estimate, size);
}

double median_distance(MatrixView x, Distance distance, const Options& options) {
  Run run(options, x, "x");
  check_input(run, x, "x");
  run.wait();  // the selection indexes by the values
  return select_median(run, x, detail::metric_of(distance));
}

}  // namespace credal_fast::cuda
