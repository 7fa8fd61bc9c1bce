#pragma once

#include <cstdint>
#include <vector>

#include "credal_fast/runtime.hpp"
#include "credal_fast/views.hpp"

namespace credal_fast::detail {

// credal_fast::permutation, with calls of the progress function, which may throw to stop it.
std::vector<Index> stoppable_permutation(Index count, std::uint64_t seed, std::uint64_t stream, const Options& options);

}  // namespace credal_fast::detail
