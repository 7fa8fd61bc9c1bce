// The permutation test, around an engine's label sums. In credal_fast/_mmd/two_sample, relabel.py and units.py explain
// the constants, and tests hold the two languages to the same results.
#pragma once

#include <functional>

#include "common/labels.hpp"
#include "credal_fast/groups.hpp"
#include "credal_fast/two_sample.hpp"

namespace credal_fast::detail {

// A few evenly spaced rows, and the values between different ones in their Gram matrix.
MatrixView probe_rows(const MatrixView& z);
std::vector<double> below_diagonal(const std::vector<double>& matrix, Index rows);

// Whether over a quarter of the values equal another to float32's digits, as they do for discrete data.
bool often_repeat(std::vector<double> values);

// The smaller sample (x, if they are equal) and then the larger are pooled, and shuffled by `order`. The given labels
// are then one more uniform vector, so the test is exact whatever the rounding. A label belongs to a unit: a row, or a
// bin of consecutive rows. After the bins come the rows left over, first the smaller sample's.
struct Relabelling {
  // With `few`, even bins of one row are limited in number, as larger ones are.
  Relabelling(Index m, Index n, const Permutations& permutations, bool few = false);

  // Of the bins, and then of the rows left over in each sample, if any.
  std::vector<Index> run_sizes() const;

  // Vector 0 marks the smaller sample; the others come from random_labels(units, marked, count, seed).
  std::vector<std::uint32_t> with_given_labels(const std::vector<std::uint32_t>& random) const;

  // What label_sums would give if each row had its bin's label, from the sums between the runs. for_each(count, work)
  // may spread the calls work(0), ..., work(count - 1) over threads.
  using ForEach = std::function<void(Index, const std::function<void(Index)>&)>;
  LabelSums binned_sums(const GroupSums& groups, Span<std::uint32_t> labels, const ForEach& for_each = {}) const;

  // sums_in(float64) gives the label sums. It is called again, with true, if float32 cannot tell the splits apart.
  // some_values() gives the float64 kernel values between a few pooled rows, which tell how float32 will round.
  PermutationTest test(bool float64, const std::function<LabelSums(bool)>& sums_in,
                       const std::function<std::vector<double>()>& some_values) const;

  Permutations permutations;
  Index rows, ones;
  Index bin_size = 1, units, marked;  // `marked` of the units are the smaller sample's
  std::vector<Index> order, unit_order;
};

}  // namespace credal_fast::detail
