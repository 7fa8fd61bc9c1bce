// Single passes over a sample.
#pragma once

#include <initializer_list>
#include <vector>

#include "cuda/run.hpp"

namespace credal_fast::cuda {

// The first row with a NaN or an infinity, or -1.
Index first_nonfinite_row(Run& run, const MatrixView& x);

// Half of (largest - smallest value) for every column.
std::vector<double> half_ranges(Run& run, std::initializer_list<MatrixView> samples);

// Whether the current device has TF32 tensor cores, and runs code that was compiled for them.
bool has_tensor_cores();

}  // namespace credal_fast::cuda
