// Adds partial results in a fixed order.
#pragma once

#include "cuda/run.hpp"

namespace credal_fast::cuda {

// `values` is [groups][count][cols][rows]. Summing over `count` gives one rows x cols matrix for each group.
struct Partials {
  const double* values;
  Index groups, count, rows, cols;
};

// Stacks those matrices in `out` from `first_row` on, leaving out what lies beyond its edges. Flags an overflow.
void fold(Run& run, const Partials& partials, const MutableMatrixView& out, Index first_row);

}  // namespace credal_fast::cuda
