// Argument checks that need no access to the values of a sample, so that they serve host and device memory alike.
#pragma once

#include <sstream>
#include <stdexcept>

#include "credal_fast/views.hpp"

namespace credal_fast::detail {

template <class... Parts>
[[noreturn]] __attribute__((noinline, cold)) void refuse(Parts... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw std::invalid_argument(message.str());
}

template <class... Parts>
void require(bool condition, Parts... parts) {
  if (!condition) refuse(parts...);
}

template <bool Mutable>
void require_floats(const BasicMatrixView<Mutable>& matrix, const char* name) {
  require(!is_narrow(matrix.type()), name, " must hold float32 or float64");
}

template <bool Mutable>
void require_shape(const BasicMatrixView<Mutable>& matrix, const char* name, Index rows, Index cols) {
  require(matrix.rows() > 0 && matrix.cols() > 0, name, " is empty: its shape is (", matrix.rows(), ", ", matrix.cols(),
          ")");
  require(matrix.rows() == rows && matrix.cols() == cols, name, " must have shape (", rows, ", ", cols, "), got (",
          matrix.rows(), ", ", matrix.cols(), ")");
  require(matrix.data() != nullptr, name, " has no data");
  if constexpr (Mutable) {
    require_floats(matrix, name);
    require((rows == 1 || matrix.row_stride() != 0) && (cols == 1 || matrix.col_stride() != 0), name,
            " must not have a stride of 0");
  }
}

inline void require_same_width(const MatrixView& x, const char* x_name, const MatrixView& y, const char* y_name) {
  require_shape(x, x_name, x.rows(), x.cols());
  require_shape(y, y_name, y.rows(), y.cols());
  require(x.cols() == y.cols(), "the samples must have the same columns, but ", x_name, " has shape (", x.rows(), ", ",
          x.cols(), ") and ", y_name, " has shape (", y.rows(), ", ", y.cols(), ")");
}

// A span is absent, or has one entry per row.
template <class T>
void require_per_row(Span<T> values, const char* name, Index rows) {
  require(values.empty() || (values.size() == rows && values.data() != nullptr), name,
          " must hold one value for each of ", rows, " rows, got ", values.size());
}

[[noreturn]] inline void throw_overflow() {
  throw std::overflow_error("the result overflows its floating-point type; rescale the data or use float64");
}

}  // namespace credal_fast::detail
