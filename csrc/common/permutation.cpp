#include "common/permutation.hpp"

#include <algorithm>

#include "common/checks.hpp"
#include "common/shuffle.hpp"
#include "credal_fast/sums.hpp"

namespace credal_fast {

// The inside-out Fisher-Yates shuffle.
std::vector<Index> detail::stoppable_permutation(Index count, std::uint64_t seed, std::uint64_t stream,
                                                 const Options& options) {
  detail::require(count >= 0, "count must not be negative, got ", count);
  detail::Philox random(seed, stream);
  constexpr Index kReportedEvery = 1 << 18;
  std::vector<Index> order;
  order.reserve(count);
  // Places are drawn ahead of their use, since in a long shuffle each is a cache miss.
  constexpr Index kAhead = 64;
  std::uint64_t places[kAhead] = {};
  for (Index next = 0; next < count + kAhead; ++next) {
    if (next % kReportedEvery == 0) {
      if (next > 0 && options.progress)
        options.progress(static_cast<double>(next) / static_cast<double>(count + kAhead));
      order.resize(std::min(count, next + kReportedEvery));
    }
    std::uint64_t& j = places[next % kAhead];
    if (const Index i = next - kAhead; i >= 0) {
      order[i] = order[j];
      order[j] = i;
    }
    if (next < count) {
      j = random.below(next + 1);
      __builtin_prefetch(&order[j], 1);
    }
  }
  return order;
}

std::vector<Index> permutation(Index count, std::uint64_t seed, std::uint64_t stream) {
  return detail::stoppable_permutation(count, seed, stream, {});
}

std::vector<Index> keyed_shuffle(Index count, std::uint64_t seed, std::uint64_t stream) {
  detail::require(count >= 0, "count must not be negative, got ", count);
  std::vector<Index> order(count);
  detail::Shuffle(count, seed, stream).fill(0, count, order.data());
  return order;
}

}  // namespace credal_fast
