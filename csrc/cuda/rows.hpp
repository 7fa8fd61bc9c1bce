// Small passes around the tile engine: orders of rows, pooled rows, and the summary of many terms.
#pragma once

#include "common/shuffle.hpp"
#include "cuda/run.hpp"

namespace credal_fast::cuda {

// The places first, ..., first + count - 1 of the shuffle, computed on the device.
const Index* shuffled_order(Run& run, const detail::Shuffle& shuffle, Index first, Index count);

// A copy of the rows of x and then y, in an order that is on the host.
MatrixView pool_rows(Run& run, const MatrixView& x, const MatrixView& y, const std::vector<Index>& order);

struct TermSummary {
  double mean, largest;  // the latter in magnitude
};
// Waits for the stream.
TermSummary summarise(Run& run, const double* terms, Index count);

}  // namespace credal_fast::cuda
