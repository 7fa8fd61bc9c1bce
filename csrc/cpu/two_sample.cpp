#include "common/two_sample.hpp"

#include "cpu/engine.hpp"
#include "cpu/labels.hpp"
#include "cpu/run.hpp"
#include "credal_fast/gram.hpp"

namespace credal_fast {
namespace detail {
namespace {

constexpr Index kProbeRows = 64;

// The kernel's float64 values between different rows, among a few that are evenly spaced.
std::vector<double> some_values(MatrixView z, const Kernel& kernel) {
  const Index step = (z.rows() + kProbeRows - 1) / kProbeRows, rows = (z.rows() + step - 1) / step;
  Options options;
  options.threads = 1;
  options.precision = Precision::float64;
  std::vector<double> matrix(rows * rows), values;
  gram({z.data(), z.type(), rows, z.cols(), step * z.row_stride(), z.col_stride()}, kernel, {matrix.data(), rows, rows},
       options);
  for (Index i = 1; i < rows; ++i) values.insert(values.end(), &matrix[i * rows], &matrix[i * rows + i]);
  return values;
}

template <class T>
PermutationTest test_pooled(MatrixView small, MatrixView large, const Kernel& kernel, const Relabelling& plan,
                            const Options& options) {
  std::vector<T> pooled;
  pooled.reserve(plan.rows * small.cols());
  for (Index row : plan.order) {
    const MatrixView from = row < plan.ones ? small.row_range(row, 1) : large.row_range(row - plan.ones, 1);
    for (Index k = 0; k < from.cols(); ++k) pooled.push_back(static_cast<T>(from(0, k)));
  }
  const std::vector<std::uint32_t> labels = plan.with_given_labels(random_labels(
      plan.rows, plan.ones, plan.permutations.count, plan.permutations.seed, step_options(options, 0, 0)));
  const MatrixView z(pooled.data(), plan.rows, small.cols());
  const auto sums_in = [&](bool float64) {
    Options step = step_options(options, 0, 1);
    if (float64) step.precision = Precision::float64;
    return label_sums(z, kernel, false, labels, step);
  };
  return plan.test(wants_float64(small, large, options), sums_in, [&] { return some_values(z, kernel); });
}

}  // namespace
}  // namespace detail

PermutationTest permutation_test(MatrixView x, MatrixView y, const Kernel& kernel, const Permutations& permutations,
                                 const Options& options) {
  detail::check_samples(x, y, options);
  const detail::Relabelling plan(x.rows(), y.rows(), permutations);
  if (x.rows() > y.rows()) std::swap(x, y);
  return detail::wants_float64(x, y, {}) ? detail::test_pooled<double>(x, y, kernel, plan, options)
                                         : detail::test_pooled<float>(x, y, kernel, plan, options);
}

}  // namespace credal_fast
