#include "common/checks.hpp"
#include "common/philox.hpp"
#include "credal_fast/sums.hpp"

namespace credal_fast {

// The inside-out Fisher-Yates shuffle.
std::vector<Index> permutation(Index count, std::uint64_t seed, std::uint64_t stream) {
  detail::require(count >= 0, "count must not be negative, got ", count);
  detail::Philox random(seed, stream);
  std::vector<Index> order(count);
  for (Index i = 0; i < count; ++i) {
    const auto j = random.below(i + 1);
    order[i] = order[j];
    order[j] = i;
  }
  return order;
}

}  // namespace credal_fast
