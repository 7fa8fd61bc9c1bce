#include "common/two_sample.hpp"

#include "cpu/engine.hpp"
#include "cpu/labels.hpp"
#include "cpu/run.hpp"
#include "cpu/scaled.hpp"
#include "cpu/walk.hpp"
#include "credal_fast/gram.hpp"
#include "credal_fast/groups.hpp"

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

// What label_sums would give if each row had its bin's label, from the sums between bins.
LabelSums binned_sums(MatrixView z, const Kernel& kernel, const Relabelling& plan, Span<std::uint32_t> labels,
                      const Options& options) {
  std::vector<Index> sizes(plan.units, plan.bin_size);
  const Index small_rest = plan.ones - plan.marked * plan.bin_size;
  for (Index rest : {small_rest, plan.rows - plan.units * plan.bin_size - small_rest}) {
    if (rest > 0) sizes.push_back(rest);
  }
  const GroupSums groups = group_sums({z, sizes}, kernel, {false, true}, step_options(options, 0, 1));
  const auto width = static_cast<Index>(sizes.size());
  std::vector<Total> row_sums(width);
  Total total;
  for (Index a = 0; a < width; ++a) {
    for (Index b = 0; b < width; ++b) row_sums[a].add(groups.pairs[a * width + b]);
    total.add(row_sums[a].value());
  }

  const Index count = label_count(labels, plan.units);
  LabelSums sums{std::vector<double>(count), std::vector<double>(count), {total.value()}, groups.squares};
  const Options last = step_options(options, 1, 1);
  Run run(last, 1);
  run.for_each(count, run.threads_for(static_cast<double>(count * plan.marked * plan.marked)), [&](Index vector, int) {
    const FloatMode mode(false);
    std::vector<Index> members;
    for (Index a = 0; a < plan.units; ++a) {
      if (labels[a / 32 * count + vector] >> a % 32 & 1) members.push_back(a);
    }
    if (small_rest > 0) members.push_back(plan.units);
    Total within, marginal;
    for (std::size_t i = 0; i < members.size(); ++i) {
      const double* row = &groups.pairs[members[i] * width];
      double earlier = 0;
      for (std::size_t j = 0; j < i; ++j) earlier += row[members[j]];
      within.add(2 * earlier + row[members[i]]);
      marginal.add(row_sums[members[i]].value());
    }
    sums.within[vector] = checked_finite(within.value());
    sums.marginal[vector] = checked_finite(marginal.value());
  });
  checked_finite(sums.total[0]);
  return sums;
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
      plan.units, plan.marked, plan.permutations.count, plan.permutations.seed, step_options(options, 0, 0)));
  const MatrixView z(pooled.data(), plan.rows, small.cols());
  const auto sums_in = [&](bool float64) {
    Options step = step_options(options, 0, 1);
    if (float64) step.precision = Precision::float64;
    return plan.bin_size == 1 ? label_sums(z, kernel, false, labels, step) : binned_sums(z, kernel, plan, labels, step);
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
