// The median heuristic on a subsample.
#include <algorithm>

#include "common/checks.hpp"
#include "common/philox.hpp"
#include "cpu/run.hpp"
#include "cpu/scan.hpp"
#include "credal_fast/mmd.hpp"

namespace credal_fast {

using namespace detail;

namespace {

struct Ranked {
  double position;
  const MatrixView* sample;
  Index row;
};

// `count` rows, evenly spaced in rank along a random direction, so that the rows' order does not matter. Both ends are
// included, so two different rows are chosen if there are any.
void keep_spread(std::vector<Ranked>& rows, Index count, std::uint64_t seed) {
  const Index width = rows[0].sample->cols(), last = static_cast<Index>(rows.size()) - 1;
  Philox random(seed, kBandwidthDirection);
  std::vector<double> direction(width);
  for (double& entry : direction) entry = (random.uniform() - 0.5) / static_cast<double>(width);
  for (Ranked& ranked : rows) {
    for (Index k = 0; k < width; ++k) ranked.position += (*ranked.sample)(ranked.row, k) * direction[k];
  }
  std::sort(rows.begin(), rows.end(), [](const Ranked& a, const Ranked& b) { return a.position < b.position; });
  for (Index i = 0; i < count; ++i) rows[i] = rows[i * last / (count - 1)];
  rows.resize(count);
}

}  // namespace

double median_bandwidth(const std::vector<MatrixView>& samples, const Median& median, const Options& options) {
  require(!samples.empty(), "samples must not be empty");
  require(median.max_rows == 0 || median.max_rows >= 2, "max_rows must be 0 or at least 2, got ", median.max_rows);
  std::vector<Ranked> rows;
  for (const MatrixView& sample : samples) {
    const std::string name = "samples[" + std::to_string(&sample - samples.data()) + "]";
    require_same_width(samples[0], "samples[0]", sample, name.c_str());
    check_sample(sample, name.c_str(), options);
    for (Index i = 0; i < sample.rows(); ++i) rows.push_back({0, &sample, i});
  }
  require(rows.size() >= 2, "the samples need at least 2 rows to have a distance");
  if (median.max_rows > 0 && static_cast<Index>(rows.size()) > median.max_rows) {
    keep_spread(rows, median.max_rows, median.seed);
  }
  const Index width = samples[0].cols();
  std::vector<double> pooled;
  pooled.reserve(rows.size() * width);
  for (const Ranked& ranked : rows) {
    for (Index k = 0; k < width; ++k) pooled.push_back((*ranked.sample)(ranked.row, k));
  }
  const double distance = median_distance({pooled.data(), static_cast<Index>(rows.size()), width}, median.distance,
                                          step_options(options, 0, 1));
  return distance > 0 ? distance : 1;
}

}  // namespace credal_fast
