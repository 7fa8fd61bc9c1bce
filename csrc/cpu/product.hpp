// The reduction to a product K v.
#pragma once

#include "cpu/walk.hpp"

namespace credal_fast::detail {

void check_product(MatrixView x, MatrixView y, MatrixView v, MutableMatrixView out, const Options& options);

// out = K(x, y) v, for checked arguments.
template <class T>
void packed_product(const Engine<T>& engine, const Rows& x, const Columns<T>& y, MatrixView v, MutableMatrixView out,
                    const Options& options);

}  // namespace credal_fast::detail
