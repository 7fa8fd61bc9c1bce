// Single passes over a sample's values, and the checks that need them.
#pragma once

#include <initializer_list>
#include <vector>

#include "credal_fast/runtime.hpp"
#include "credal_fast/views.hpp"

namespace credal_fast::detail {

// The first row with a NaN or an infinity, or -1.
Index first_nonfinite_row(MatrixView x, const Options& options);

// A view of `out`, which receives the values as floats, row by row.
MatrixView widened(MatrixView x, float* out);

// Half of (largest - smallest value) of each column, over all the samples.
std::vector<double> half_ranges(std::initializer_list<MatrixView> samples, const Options& options);

// The shape, and the values unless the options waive that.
void check_sample(MatrixView x, const char* name, const Options& options);
void check_samples(MatrixView x, MatrixView y, const Options& options);

// Absent, or one finite value per row.
void check_weights(Span<double> weights, const char* name, Index rows);
// Absent, or one row number per row.
void check_order(Span<Index> order, const char* name, Index rows);

}  // namespace credal_fast::detail
