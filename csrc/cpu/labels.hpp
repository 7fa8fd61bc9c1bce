// What permutation tests are made of.
#pragma once

#include "common/labels.hpp"
#include "credal_fast/kernel.hpp"
#include "credal_fast/runtime.hpp"

namespace credal_fast::detail {

std::vector<std::uint32_t> random_labels(Index rows, Index ones, Index count, std::uint64_t seed,
                                         const Options& options);

// With `separate`, each term of the kernel counts as a kernel of its own.
LabelSums label_sums(MatrixView z, const Kernel& kernel, bool separate, Span<std::uint32_t> labels,
                     const Options& options);

}  // namespace credal_fast::detail
