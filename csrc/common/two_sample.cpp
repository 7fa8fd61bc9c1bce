#include "common/two_sample.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/checks.hpp"
#include "common/shuffle.hpp"
#include "common/total.hpp"
#include "credal_fast/sums.hpp"

namespace credal_fast::detail {
namespace {

constexpr double kFloat32Tie = 4e-5, kFloat64Tie = 5e-13, kSumRounding = 1e-13, kRepeatedRounding = 1e-4;
constexpr double kLargestShare = 0.01, kSmallestFloat32Rms = 1e-12;
constexpr Index kFewRows = 128, kProbeRows = 64;
constexpr Index kMostSingleRows = 2048, kAllBins = 256, kFewestBins = 16, kSmallestBin = 4, kMostBinsPerBin = 32;

struct Splits {
  Splits(const LabelSums& sums, Index row_count, Index one_count, bool float64, bool repeats) {
    const auto ones = static_cast<double>(one_count), zeros = static_cast<double>(row_count - one_count);
    const double pairs = (ones + zeros) * (ones + zeros - 1), total = sums.total[0];
    for (std::size_t b = 0; b < sums.within.size(); ++b) {
      const double across = sums.marginal[b] - sums.within[b], cross = across / (ones * zeros);
      mmd2.push_back((sums.within[b] / (ones * (ones - 1)) - cross) +
                     ((total - sums.marginal[b] - across) / (zeros * (zeros - 1)) - cross));
    }
    rms = std::max(std::sqrt(sums.squares[0] / pairs), std::abs(total) / pairs);
    const double repeated = repeats ? kRepeatedRounding * std::sqrt(ones) / (ones + zeros) : 0;
    tolerance = rms * ((float64 ? kFloat64Tie : kFloat32Tie) * (1 / ones + 1 / zeros) + kSumRounding + repeated);
  }

  bool is_blurred() const {
    const auto count = static_cast<double>(mmd2.size());
    double mean = 0, variance = 0;
    for (double value : mmd2) mean += value / count;
    for (double value : mmd2) variance += (value - mean) * (value - mean) / count;
    return tolerance > kLargestShare * std::sqrt(variance) || rms < kSmallestFloat32Rms;
  }

  std::vector<double> mmd2;
  double rms, tolerance;
};

Index choose_bin_size(Index bins, Index ones, Index rows) {
  if (bins != kAutomaticBins) return bins == kSingleRows ? 1 : ones / bins;
  const Index size = ones / std::max(kFewestBins, kAllBins * ones / rows);
  return rows > kMostSingleRows && size >= kSmallestBin ? size : 1;
}

}  // namespace

MatrixView probe_rows(const MatrixView& z) {
  const Index step = (z.rows() + kProbeRows - 1) / kProbeRows;
  return {z.data(), z.type(), (z.rows() + step - 1) / step, z.cols(), step * z.row_stride(), z.col_stride()};
}

std::vector<double> below_diagonal(const std::vector<double>& matrix, Index rows) {
  std::vector<double> values;
  for (Index i = 1; i < rows; ++i) values.insert(values.end(), &matrix[i * rows], &matrix[i * rows + i]);
  return values;
}

bool often_repeat(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  const double resolution = 1e-8 * std::max(-values.front(), values.back());
  std::size_t repeats = 0;
  for (std::size_t i = 1; i < values.size(); ++i) repeats += values[i] / 2 - values[i - 1] / 2 <= resolution;
  return 4 * repeats > values.size() - 1;
}

Relabelling::Relabelling(Index m, Index n, const Permutations& given, bool few)
    : permutations(given), rows(m + n), ones(std::min(m, n)), units(rows), marked(ones) {
  require(ones >= 2, m < n ? "x" : "y", " needs at least 2 rows for a test, got ", ones);
  require(given.count >= 1, "the count of permutations must be at least 1, got ", given.count);
  require(given.count < std::numeric_limits<Index>::max() / rows, "the count of permutations is too large");
  require(given.alpha > 0 && given.alpha < 1, "alpha must lie strictly between 0 and 1, got ", given.alpha);
  require(given.bins == kAutomaticBins || given.bins == kSingleRows || (given.bins >= 2 && given.bins <= ones),
          "bins must be from 2 to ", ones, ", the rows of the smaller sample, got ", given.bins);
  bin_size = choose_bin_size(given.bins, ones, rows);
  if (bin_size == 1 && !few) {
    order = unit_order = permutation(rows, given.seed, kPooledRows);
    return;
  }
  marked = ones / bin_size;
  units = marked + std::min((rows - ones) / bin_size, kMostBinsPerBin * marked);
  unit_order = permutation(units, given.seed, kPooledRows);
  const Shuffle small(ones, given.seed, kShuffleX), large(rows - ones, given.seed, kShuffleY);
  order.resize(rows);
  Index* next = order.data();
  const auto take = [&](bool is_small, Index first, Index count) {
    (is_small ? small : large).fill(first, count, next);
    for (; count > 0; --count) *next++ += is_small ? 0 : ones;
  };
  for (Index bin : unit_order) take(bin < marked, (bin < marked ? bin : bin - marked) * bin_size, bin_size);
  take(true, marked * bin_size, ones - marked * bin_size);
  take(false, (units - marked) * bin_size, rows - ones - (units - marked) * bin_size);
}

std::vector<Index> Relabelling::run_sizes() const {
  std::vector<Index> sizes(units, bin_size);
  const Index small_rest = ones - marked * bin_size;
  for (Index rest : {small_rest, rows - units * bin_size - small_rest}) {
    if (rest > 0) sizes.push_back(rest);
  }
  return sizes;
}

std::vector<std::uint32_t> Relabelling::with_given_labels(const std::vector<std::uint32_t>& random) const {
  const Index count = permutations.count;
  std::vector<std::uint32_t> labels(label_words(units) * (count + 1));
  for (Index i = 0; i < units; ++i) labels[i / 32 * (count + 1)] |= std::uint32_t{unit_order[i] < marked} << i % 32;
  for (Index word = 0; word < label_words(units); ++word) {
    std::copy_n(random.begin() + word * count, count, labels.begin() + word * (count + 1) + 1);
  }
  return labels;
}

LabelSums Relabelling::binned_sums(const GroupSums& groups, Span<std::uint32_t> labels, const ForEach& for_each) const {
  const Index small_rest = ones - marked * bin_size, width = static_cast<Index>(run_sizes().size());
  std::vector<Total> row_sums(width);
  Total total;
  for (Index a = 0; a < width; ++a) {
    for (Index b = 0; b < width; ++b) row_sums[a].add(groups.pairs[a * width + b]);
    total.add(row_sums[a].value());
  }

  const Index count = label_count(labels, units);
  LabelSums sums{std::vector<double>(count), std::vector<double>(count), {total.value()}, groups.squares};
  const auto fill = [&](Index vector) {
    std::vector<Index> members;
    for (Index a = 0; a < units; ++a) {
      if (labels[a / 32 * count + vector] >> a % 32 & 1) members.push_back(a);
    }
    if (small_rest > 0) members.push_back(units);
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
  };
  if (for_each) for_each(count, fill);
  for (Index vector = 0; !for_each && vector < count; ++vector) fill(vector);
  checked_finite(sums.total[0]);
  return sums;
}

PermutationTest Relabelling::test(bool float64, const std::function<LabelSums(bool)>& sums_in,
                                  const std::function<std::vector<double>()>& some_values) const {
  float64 |= rows <= kFewRows;
  Splits splits(sums_in(float64), rows, ones, float64, !float64 && often_repeat(some_values()));
  if (!float64 && splits.is_blurred()) splits = Splits(sums_in(true), rows, ones, true, false);

  PermutationTest result;
  result.bin_size = bin_size;
  result.statistic = splits.mmd2[0];
  result.null_distribution.assign(splits.mmd2.begin() + 1, splits.mmd2.end());
  std::vector<double> bars = result.null_distribution;
  for (double& bar : bars) bar += splits.tolerance;
  std::sort(bars.begin(), bars.end(), std::greater<>());
  const auto pvalue_after = [&](std::size_t reached) {
    return static_cast<double>(1 + reached) / static_cast<double>(1 + bars.size());
  };
  result.pvalue =
      pvalue_after(std::count_if(bars.begin(), bars.end(), [&](double bar) { return bar >= result.statistic; }));
  result.reject = result.pvalue <= permutations.alpha;
  result.threshold = std::numeric_limits<double>::infinity();
  for (std::size_t b = 0; pvalue_after(b) <= permutations.alpha; ++b) result.threshold = bars[b];
  return result;
}

}  // namespace credal_fast::detail
