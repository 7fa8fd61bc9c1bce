// Strided matrices and 16-byte accesses, for device code.
#pragma once

#include <cfloat>
#include <cstdint>
#include <type_traits>

#include "credal_fast/views.hpp"
#include "cuda/ptx.cuh"
#include "cuda/run.hpp"

#define CF_DEVICE __device__ __forceinline__
#define CF_UNROLL _Pragma("unroll")

namespace credal_fast::cuda {

constexpr unsigned kAllLanes = 0xffffffff;

CF_DEVICE Index thread_in_grid() { return Index{blockIdx.x} * kThreads + threadIdx.x; }

template <class T>
CF_DEVICE T smaller(T a, T b) {
  return a < b ? a : b;
}

template <class T>
CF_DEVICE T larger(T a, T b) {
  return a > b ? a : b;
}

// The sum over each run of `lanes` lanes, a power of two, in all of them. The whole warp must call it.
template <class T>
CF_DEVICE T sum_over_lanes(T value, int lanes) {
  for (int bit = lanes / 2; bit > 0; bit /= 2) value += __shfl_xor_sync(kAllLanes, value, bit);
  return value;
}

// What one 16-byte access moves.
template <class T>
struct alignas(16) Vector {
  static constexpr int kSize = 16 / sizeof(T);
  T values[kSize];
};

template <class T>
CF_DEVICE Vector<T> load_vector(const T* aligned) {
  return *reinterpret_cast<const Vector<T>*>(aligned);
}

// Copies `Count` adjacent, aligned values into registers.
template <int Count, class T>
CF_DEVICE void load_values(T* values, const T* aligned) {
  CF_UNROLL
  for (int first = 0; first < Count; first += Vector<T>::kSize) {
    const Vector<T> vector = load_vector(aligned + first);
    CF_UNROLL
    for (int i = 0; i < Vector<T>::kSize; ++i) values[first + i] = vector.values[i];
  }
}

struct Matrix {
  void* data;
  Index rows, cols, row_stride, col_stride;
  bool is_float;
  bool has_vectors;  // every row is contiguous and starts on 16 bytes

  template <bool Mutable>
  static Matrix of(const BasicMatrixView<Mutable>& view) {
    const bool narrow = view.type() == ScalarType::float32;
    const bool aligned =
        reinterpret_cast<std::uintptr_t>(view.data()) % 16 == 0 && view.row_stride() % (narrow ? 4 : 2) == 0;
    return {const_cast<void*>(static_cast<const void*>(view.data())),
            view.rows(),
            view.cols(),
            view.row_stride(),
            view.col_stride(),
            narrow,
            aligned && view.col_stride() == 1};
  }

  template <class T>
  CF_DEVICE bool has_vectors_of() const {
    return has_vectors && is_float == (sizeof(T) == 4);
  }
  template <class T>
  CF_DEVICE T* row(Index i) const {
    return static_cast<T*>(data) + i * row_stride;
  }
  template <class T>
  CF_DEVICE T get(Index i, Index j) const {
    return is_float ? static_cast<T>(row<float>(i)[j * col_stride]) : static_cast<T>(row<double>(i)[j * col_stride]);
  }
  template <class T>
  CF_DEVICE void set(Index i, Index j, T value) const {
    if (is_float) {
      row<float>(i)[j * col_stride] = static_cast<float>(value);
    } else {
      row<double>(i)[j * col_stride] = value;
    }
  }
  CF_DEVICE bool can_hold(double value) const { return fabs(value) <= (is_float ? FLT_MAX : DBL_MAX); }
};

template <bool Mutable>
BasicMatrixView<Mutable> column_range(const BasicMatrixView<Mutable>& view, Index first, Index count) {
  using Byte = std::conditional_t<Mutable, char, const char>;
  const Index bytes = first * view.col_stride() * (view.type() == ScalarType::float32 ? 4 : 8);
  return {
      static_cast<Byte*>(view.data()) + bytes, view.type(), view.rows(), count, view.row_stride(), view.col_stride()};
}

// A sample whose rows are taken in an order, or as they stand if that is null.
struct Rows {
  Matrix matrix;
  const Index* order;

  CF_DEVICE Index operator[](Index position) const { return order ? order[position] : position; }
};

}  // namespace credal_fast::cuda
