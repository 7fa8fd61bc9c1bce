// The exact median distance, by radix selection: positive doubles are ordered as their bits are, so each walk counts
// the next digit among the values that share the digits found so far. Counts are integers, so atomics leave them exact.
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>

#include "cuda/primitives.hpp"
#include "cuda/scan.hpp"
#include "cuda/walk.cuh"

namespace credal_fast::cuda {
namespace {

using Bits = unsigned long long;
using S = NarrowDouble;

constexpr int kDigitBits = 11, kBins = 1 << kDigitBits, kDigits = 6;

class CountDigits {
 public:
  struct Arguments {
    Bits prefix;  // the bits above the digit
    int shift;    // the bits below it
    Bits* counts;
  };
  static constexpr bool kTakesMetric = true;
  static constexpr std::size_t kSharedBytes = kBins * sizeof(unsigned);

  // The barrier that stages the first tile comes before any count, and without a tile a thread reads only its own bins.
  CF_DEVICE CountDigits(const Arguments&, const Strip&) {
    for (int bin = threadIdx.x; bin < kBins; bin += kThreads) bins()[bin] = 0;
  }

  CF_DEVICE void add(const Arguments& arguments, const Strip&, const Tile& tile, const S::Values& s) {
    CF_UNROLL
    for (int i = 0; i < S::R * S::R; ++i) {
      const Bits high = static_cast<Bits>(__double_as_longlong(s[i])) >> arguments.shift;
      const bool counted = tile.mirrored || S::row(i / S::R) < S::column(i % S::R);
      if (counted && s[i] > 0 && high >> kDigitBits == arguments.prefix) atomicAdd(bins() + high % kBins, 1u);
    }
  }

  CF_DEVICE void finish(const Arguments& arguments, const Strip&) {
    __syncthreads();
    for (int bin = threadIdx.x; bin < kBins; bin += kThreads) {
      if (bins()[bin] > 0) atomicAdd(arguments.counts + bin, Bits{bins()[bin]});
    }
  }

 private:
  static CF_DEVICE unsigned* bins() { return reduction_memory<S, unsigned>(); }
};

class Selection {
 public:
  Selection(Run& run, const Prepared& plan, const MatrixView& x)
      : run_(run), plan_(plan), operands_(pack(run, plan, Sample::whole(x), nullptr, S::kTile, false)) {}

  Bits count() {
    const std::vector<Bits>& all = counts(0, (kDigits - 1) * kDigitBits);
    return std::accumulate(all.begin(), all.end(), Bits{0});
  }

  double at_rank(Bits rank) {
    Bits prefix = 0;
    for (int digit = kDigits - 1; digit >= 0; --digit) {
      const std::vector<Bits>& bins = counts(prefix, digit * kDigitBits);
      Bits bin = 0;
      while (rank >= bins.at(bin)) rank -= bins[bin++];
      prefix = prefix << kDigitBits | bin;
    }
    double value;
    std::memcpy(&value, &prefix, sizeof value);
    return value;
  }

 private:
  // The two middle values share their walks for as long as they share their digits.
  const std::vector<Bits>& counts(Bits prefix, int shift) {
    std::vector<Bits>& known = counts_[{prefix, shift}];
    if (known.empty()) {
      run_.begin_step(1.0 / (2 * kDigits - 1));
      Bits* bins = run_.filled<Bits>(kBins, 0);
      const Schedule schedule = Schedule::of(operands_, S::kTile, plan_.device.width, 0);
      walk<S, CountDigits>(run_, plan_, operands_, schedule, {prefix, shift, bins}, [](Index, Index) {});
      known = run_.download(bins, kBins);
      run_.report(1);
    }
    return known;
  }

  Run& run_;
  const Prepared& plan_;
  Operands operands_;
  std::map<std::pair<Bits, int>, std::vector<Bits>> counts_;
};

}  // namespace

double select_median(Run& run, const MatrixView& x, Metric metric) {
  const Prepared plan = prepare(run, detail::make_distance_plan(metric, half_ranges(run, {x})), true);
  Selection selection(run, plan, x);
  const Bits count = selection.count();
  if (count == 0) return 0;
  const auto distance = [&](Bits rank) {
    const double s = selection.at_rank(rank);
    return detail::to_length(metric, s) / plan.host.groups[0].multipliers[0];
  };
  const double low = distance((count - 1) / 2), high = distance(count / 2);
  const double median = high < 1e300 ? (low + high) / 2 : low / 2 + high / 2;
  if (!std::isfinite(median)) detail::throw_overflow();
  return median;
}

}  // namespace credal_fast::cuda
