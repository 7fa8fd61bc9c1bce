#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/checks.hpp"
#include "common/total.hpp"
#include "cpu/isa.hpp"

namespace credal_fast::detail {

// A power of two near a magnitude, whose reciprocal is finite.
inline double scale_near(double magnitude) {
  return magnitude > 0 ? std::ldexp(1.0, std::clamp(std::ilogb(magnitude), -1022, 1022)) : 1;
}

// A column as T, divided by a power of two near its largest entry so that T's range is no limit.
template <class T>
struct Scaled {
  Scaled(MatrixView matrix, Index column) : values(matrix.rows() > 0 ? matrix.rows() + kTileColumns : 0) {
    double largest = 0;
    for (Index i = 0; i < matrix.rows(); ++i) largest = std::max(largest, std::abs(matrix(i, column)));
    scale = scale_near(largest);
    const double inverse = 1 / scale;
    for (Index i = 0; i < matrix.rows(); ++i) values[i] = static_cast<T>(matrix(i, column) * inverse);
  }

  std::vector<T> values;  // followed by zeros, since the tile kernels read whole register tiles
  double scale;
};

}  // namespace credal_fast::detail
