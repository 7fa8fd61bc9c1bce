#include "common/checks.hpp"
#include "common/philox.hpp"
#include "credal_fast/sums.hpp"

namespace credal_fast {

// The inside-out Fisher-Yates shuffle.
std::vector<Index> permutation(Index count, std::uint64_t seed, std::uint64_t stream) {
  detail::require(count >= 0, "count must not be negative, got ", count);
  detail::Philox random(seed, stream);
  std::vector<Index> order(count);
  // Places are drawn ahead of their use, since in a long shuffle each is a cache miss.
  constexpr Index kAhead = 64;
  std::uint64_t places[kAhead] = {};
  for (Index next = 0; next < count + kAhead; ++next) {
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

}  // namespace credal_fast
