// What the linear and block estimators are made of, on rows in a stored order or in that of a keyed shuffle.
#pragma once

#include <optional>

#include "common/shuffle.hpp"
#include "cpu/rows.hpp"
#include "credal_fast/sums.hpp"

namespace credal_fast::detail {

struct OrderedSample {
  // The rows at the places [first, first + count). They are valid until `numbers` is used again.
  Rows range(Index first, Index count, Buffer<Index>& numbers) const {
    if (!shuffle) return Rows(matrix, order).range(first, count);
    shuffle->fill(first, count, numbers.reserve(count));
    return Rows(matrix, {numbers.data(), count}).range(0, count);
  }

  MatrixView matrix;
  Span<Index> order = {};
  std::optional<Shuffle> shuffle = {};
};

// As their namesakes in sums.hpp.
std::vector<double> ordered_linear_terms(const OrderedSample& x, const OrderedSample& y, const Kernel& kernel,
                                         const Options& options);
std::vector<BlockSums> ordered_block_sums(const OrderedSample& x, const OrderedSample& y, const Kernel& kernel,
                                          Index block_size, const Options& options);

}  // namespace credal_fast::detail
