// The one place that reads a sample: any strides, any type, any order of rows and any choice of columns.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <type_traits>
#include <vector>

#include "common/inline.hpp"
#include "common/plan.hpp"
#include "cpu/buffer.hpp"

namespace credal_fast::detail {

// Calls visit with the matrix's data as a pointer to its scalar type, which is not a narrow one.
template <bool Mutable, class Visit>
auto visit_data(const BasicMatrixView<Mutable>& matrix, Visit&& visit) {
  using Float = std::conditional_t<Mutable, float, const float>;
  using Double = std::conditional_t<Mutable, double, const double>;
  return matrix.type() == ScalarType::float32 ? visit(static_cast<Float*>(matrix.data()))
                                              : visit(static_cast<Double*>(matrix.data()));
}

class Rows {
 public:
  Rows(MatrixView matrix, Span<Index> order = {})
      : matrix_(matrix), order_(order.empty() ? nullptr : order.data()), count_(matrix.rows()) {}

  Index count() const { return count_; }
  const MatrixView& matrix() const { return matrix_; }

  // The number of the first row, which keys the dither of an integer arithmetic.
  Index position() const { return position_; }
  Rows numbered_from(Index position) const {
    Rows same = *this;
    same.position_ = position;
    return same;
  }

  // The rows 0, step, 2 step and so on.
  Rows every(Index step) const {
    Rows part = *this;
    part.count_ = ceil_div(count_, step);
    part.step_ *= step;
    return part;
  }

  Rows range(Index first, Index count) const {
    Rows part = *this;
    part.count_ = count;
    part.first_ += first * step_;
    part.position_ += first;
    return part;
  }

  // Points rows[i] at the group's columns of row first + i * step, as contiguous T: in place if possible, else in
  // `scratch`.
  template <class T>
  void fetch(const Group& group, Index first, int count, const T** rows, Buffer<T>& scratch, Index step = 1) const {
    const Index width = group.width();
    constexpr ScalarType kWanted = std::is_same_v<T, float> ? ScalarType::float32 : ScalarType::float64;
    if (matrix_.type() == kWanted && are_contiguous(group.columns)) {
      for (int i = 0; i < count; ++i) rows[i] = static_cast<const T*>(matrix_.data()) + offset(first + i * step);
      if (order_ && count > 1) prefetch(rows, count, width * sizeof(T));
      return;
    }
    T* copies = scratch.reserve(count * width);
    for (int i = 0; i < count; ++i) rows[i] = copies + i * width;
    copy(group.columns, first, count, step, copies);
  }

  // The same rows as T, one after another. No `columns` stands for all.
  template <class T>
  void copy(const std::vector<Index>& columns, Index first, int count, Index step, T* out) const;

 private:
  Index offset(Index i) const {
    const Index row = first_ + i * step_;
    return (order_ ? order_[row] : row) * matrix_.row_stride();
  }

  Index width_of(const std::vector<Index>& columns) const {
    return columns.empty() ? matrix_.cols() : static_cast<Index>(columns.size());
  }

  bool are_contiguous(const std::vector<Index>& columns) const {
    return columns.empty() && (matrix_.col_stride() == 1 || matrix_.cols() == 1);
  }

  // `copy` by a cast of each value, and `copy` for the narrow types, whose values have the size of Bits.
  template <class From, class To>
  void gather(const std::vector<Index>& columns, Index first, int count, Index step, To* out) const;
  template <class Bits>
  void widen(const std::vector<Index>& columns, Index first, int count, Index step, float* out) const;

  // Shuffled rows defeat the hardware's prefetcher until it has seen a few lines of each. This must be inlined:
  // GCC takes a function that only prefetches for one with no effect, and drops its calls.
  template <class T>
  static CF_INLINE void prefetch(const T* const* rows, int count, Index row_bytes) {
    const Index bytes = std::min<Index>(row_bytes, 256);
    for (int i = 0; i < count; ++i) {
      const char* row = reinterpret_cast<const char*>(rows[i]);
      for (Index line = 0; line < bytes; line += 64) __builtin_prefetch(row + line, 0, 2);
      __builtin_prefetch(row + bytes - 1, 0, 2);
    }
  }

  MatrixView matrix_;
  const Index* order_;
  Index count_, first_ = 0, step_ = 1, position_ = 0;
};

}  // namespace credal_fast::detail
