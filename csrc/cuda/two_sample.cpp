// The permutation test. The device sums kernel values, and the host draws the permutations and ranks them.
#include "common/two_sample.hpp"

#include "cuda/primitives.hpp"
#include "cuda/rows.hpp"
#include "cuda/scan.hpp"

namespace credal_fast::cuda {
namespace {

using detail::LabelSums;

Prepared plan_in(Run& run, const Kernel& kernel, const MatrixView& z, bool float64) {
  Prepared plan = prepare(run, kernel, {z});
  plan.float64 |= float64;
  return plan;
}

std::vector<double> some_values(Run& run, const Kernel& kernel, const MatrixView& z) {
  const MatrixView probe = detail::probe_rows(z);
  const Index rows = probe.rows();
  double* matrix = run.allocate<double>(rows * rows);
  store_gram(run, plan_in(run, kernel, probe, true), probe, nullptr, {matrix, rows, rows});
  return detail::below_diagonal(run.download(matrix, rows * rows), rows);
}

LabelSums of_single_rows(Run& run, const Prepared& plan, const MatrixView& z,
                         const std::vector<std::uint32_t>& labels) {
  const Index count = detail::label_count(labels, z.rows());
  const std::uint32_t* words = run.upload(labels.data(), static_cast<Index>(labels.size()));
  const std::vector<double> sums = label_sums(run, plan, false, z, nullptr, {words, words, count});
  const auto part = [&](Index first, Index size) { return std::vector<double>(&sums[first], &sums[first] + size); };
  return {part(0, count), part(count, count), part(2 * count, 1), part(2 * count + 1, 1)};
}

GroupSums of_runs(Run& run, const Prepared& plan, const MatrixView& z, const std::vector<Index>& sizes) {
  const auto runs = static_cast<Index>(sizes.size()), width = runs + 2;
  double* out = run.allocate<double>(runs * width);
  sum_by_group(run, plan, {Sample::whole(z), sizes}, nullptr, true, out);
  const std::vector<double> found = run.download(out, runs * width);
  GroupSums sums{{}, {}, {0.0}};
  for (Index a = 0; a < runs; ++a) {
    for (Index b = 0; b < runs; ++b) sums.pairs.push_back(found[a * width + b] / 2 + found[b * width + a] / 2);
    sums.squares[0] += found[a * width + runs + 1];
  }
  return sums;
}

}  // namespace

PermutationTest permutation_test(MatrixView x, MatrixView y, const Kernel& kernel, const Permutations& permutations,
                                 const Options& options) {
  Run run(options, x, "x");
  detail::require_same_width(x, "x", y, "y");
  detail::require_floats(y, "y");
  run.require_on_device(y.data(), "y");
  const detail::Relabelling relabelling(x.rows(), y.rows(), permutations);
  check_finite(run, x, "x");
  check_finite(run, y, "y");
  const MatrixView z =
      x.rows() <= y.rows() ? pool_rows(run, x, y, relabelling.order) : pool_rows(run, y, x, relabelling.order);
  const std::vector<std::uint32_t> labels = relabelling.with_given_labels(
      detail::draw_labels(relabelling.units, relabelling.marked, permutations.count, permutations.seed));
  const auto sums_in = [&](bool float64) {
    const Prepared plan = plan_in(run, kernel, z, float64);
    const LabelSums sums = relabelling.bin_size == 1
                               ? of_single_rows(run, plan, z, labels)
                               : relabelling.binned_sums(of_runs(run, plan, z, relabelling.run_sizes()), labels);
    run.finish();
    return sums;
  };
  const bool float64 = options.precision == Precision::float64 || z.type() == ScalarType::float64;
  return relabelling.test(float64, sums_in, [&] { return some_values(run, kernel, z); });
}

}  // namespace credal_fast::cuda
