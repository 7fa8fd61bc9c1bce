// Single passes over a sample.
#pragma once

#include <initializer_list>
#include <vector>

#include "cuda/run.hpp"

namespace credal_fast::cuda {

// The first row with a NaN or an infinity, or -1.
Index first_nonfinite_row(Run& run, const MatrixView& x);

// Queues that search, so that the next wait throws if it finds one. Nothing is done if the options waive the check.
void check_finite(Run& run, const MatrixView& x, const char* name);

// Half of (largest - smallest value) for every column.
std::vector<double> half_ranges(Run& run, std::initializer_list<MatrixView> samples);

// Whether the current device has the tensor cores of sm_80, and runs code that was compiled for them. Throws if it
// can run none of the code.
bool has_tensor_cores();

}  // namespace credal_fast::cuda
