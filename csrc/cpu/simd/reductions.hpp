// Reductions of a tile in cache. Sums move to float64 after a few terms, since the rounding errors of equal terms add
// up.
#pragma once

#include "cpu/simd/multiply.hpp"

namespace credal_fast::detail::CF_ISA {

// Doubles that add up to the sum over one row of term(value, column).
template <class T, class Term>
CF_INLINE Vec<double> fold_row(const T* row, int columns, Term term) {
  Vec<double> total{};
  for (int first = 0; first < columns; first += 8 * kRegisterColumns<T>) {
    Vec<T> left{}, right{};
    const int end = least(columns, first + 8 * kRegisterColumns<T>);
    for (int j = first; j < end; j += kRegisterColumns<T>) {
      left += term(load(row + j), j);
      right += term(load(row + j + kLanes<T>), j + kLanes<T>);
    }
    total += fold_wide(left + right);
  }
  return total;
}

template <class T>
void row_dots(const T* tile, int rows, int columns, const T* weights, double* out) {
  if (weights == nullptr) {
    for (int i = 0; i < rows; ++i) {
      out[i] += sum_lanes(fold_row(tile + i * kStride, columns, [](Vec<T> k, int) { return k; }));
    }
  } else {
    for (int i = 0; i < rows; ++i) {
      out[i] +=
          sum_lanes(fold_row(tile + i * kStride, columns, [=](Vec<T> k, int j) { return k * load(weights + j); }));
    }
  }
}

template <class T>
double sum_of_squares(const T* tile, int rows, int columns) {
  Vec<double> total{};
  for (int i = 0; i < rows; ++i) total += fold_row(tile + i * kStride, columns, [](Vec<T> k, int) { return k * k; });
  return sum_lanes(total);
}

template <class T>
void column_dots(const T* tile, int rows, int columns, const T* weights, double* out) {
  constexpr int kChain = 12;
  for (int first = 0; first < rows; first += kChain) {
    const int end = least(rows, first + kChain);
    for (int j = 0; j < columns; j += kRegisterColumns<T>) {
      Vec<T> left{}, right{};
      for (int i = first; i < end; ++i) {
        const T weight = weights ? weights[i] : T(1);
        left += load(tile + i * kStride + j) * weight;
        right += load(tile + i * kStride + j + kLanes<T>) * weight;
      }
      add_wide(out + j, left);
      add_wide(out + j + kLanes<T>, right);
    }
  }
}

// A tile has the layout of packed rows, so the register tile multiplies it as it stands. `out` has padded rows.
template <class T>
void tile_times_matrix(const T* tile, int rows, int columns, const T* matrix, int step, double* out,
                       std::int64_t out_stride) {
  for (int i = 0; i < rows; i += kRegisterRows) {
    Registers<T> sums = {};
    multiply<FloatProduct<T>>(sums, tile + i * kStride, matrix, columns, step);
    CF_FOR_REGISTERS(r, c, kRegisterRows) add_wide(out + (i + r) * out_stride + c * kLanes<T>, sums[2 * r + c]);
  }
}

}  // namespace credal_fast::detail::CF_ISA
