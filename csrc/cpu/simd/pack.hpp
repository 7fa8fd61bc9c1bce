// Packing: rows become the broadcast operand of the register tile, and columns its vector operand.
#pragma once

#include "cpu/isa.hpp"
#include "cpu/simd/vector.hpp"

namespace credal_fast::detail::CF_ISA {

// Far below any real t, and still finite when two are added.
template <class T>
constexpr T kLeftOut = T(sizeof(T) == 4 ? -1e37 : -1e307);

// Maps `count` features of one row, from `first` on. Returns their share of the squared norm.
template <class T>
CF_INLINE double map_chain(const T* row, const Frame<T> frame, std::int64_t first, int count, T factor, T* to) {
  const T* x = row + first;
  int k = 0;
  if (frame.multipliers == nullptr) {
    for (; k + kLanes<T> <= count; k += kLanes<T>) store(to + k, load(x + k));
    CF_UNROLL for (int i = 0; i < kLanes<T> - 1; ++i) {
      if (k + i < count) to[k + i] = x[k + i];
    }
    return 0;
  }
  const T *centre = frame.centre + first, *multipliers = frame.multipliers + first;
  double norm = 0;
  if (count >= kLanes<T>) {
    Vec<double> norms{};
    const auto map = [&](int at) __attribute__((always_inline)) {
      const Vec<T> u = (load(x + at) - load(centre + at)) * load(multipliers + at);
      store(to + at, u * factor);
      return u * u;
    };
    // Widening is the slowest step, so two squares share it.
    for (; k + 2 * kLanes<T> <= count; k += 2 * kLanes<T>) norms += fold_wide(map(k) + map(k + kLanes<T>));
    if (k + kLanes<T> <= count) norms += fold_wide(map(k)), k += kLanes<T>;
    norm = sum_lanes(norms);
  }
  CF_UNROLL for (int i = 0; i < kLanes<T> - 1; ++i) {
    if (k + i >= count) break;
    const T u = (x[k + i] - centre[k + i]) * multipliers[k + i];
    to[k + i] = u * factor;
    norm += double(u) * double(u);
  }
  return norm;
}

// One chain of `count` rows, followed by rows of zeros up to `padded`.
template <class T>
CF_INLINE void map_rows(const T* const* rows, int count, int padded, const Frame<T> frame, std::int64_t first,
                        int length, T factor, T* to, double* norms) {
  for (int i = 0; i < count; ++i) {
    if (first + length < frame.width) {
      for (int k = 0; k < length; k += 64 / sizeof(T)) __builtin_prefetch(rows[i] + first + length + k, 0, 2);
    }
    const double norm = map_chain(rows[i], frame, first, length, factor, to + i * kStride);
    norms[i] += norm;
  }
  for (int i = count; i < padded; ++i) {
    for (int k = 0; k < length; k += kLanes<T>) store(to + i * kStride + k, Vec<T>{});
  }
}

template <class T>
CF_INLINE void write_minus_norms(const double* norms, int count, int padded, T* minus_norms) {
  if (minus_norms == nullptr) return;
  for (int i = 0; i < count; ++i) minus_norms[i] = T(-norms[i]);
  for (int i = count; i < padded; ++i) minus_norms[i] = kLeftOut<T>;
}

// Stores `factor` times u.
template <class T>
__attribute__((noinline)) void pack_rows_with(const T* const* rows, int count, const Frame<T>& frame, T factor,
                                              T* packed, T* minus_norms) {
  const int padded = round_up(count, kRowMultiple);
  double norms[kTileColumns] = {};
  for (std::int64_t first = 0; first < frame.width; first += frame.chain, packed += padded * kStride) {
    map_rows(rows, count, padded, frame, first, least(frame.chain, frame.width - first), factor, packed, norms);
  }
  write_minus_norms(norms, count, padded, minus_norms);
}

// to[k][i] = from[i][k], for one register tile's columns.
template <class T>
CF_INLINE void transpose(const T* from, int length, T* to) {
  int k = 0;
#if defined(__x86_64__)
  if constexpr (sizeof(T) == 4) {
    for (; k + 4 <= length; k += 4) {
      CF_UNROLL for (int i = 0; i < kRegisterColumns<T>; i += 4) {
        __m128 r[4];
        CF_UNROLL for (int j = 0; j < 4; ++j) r[j] = _mm_loadu_ps(from + (i + j) * kStride + k);
        _MM_TRANSPOSE4_PS(r[0], r[1], r[2], r[3]);
        CF_UNROLL for (int j = 0; j < 4; ++j) _mm_storeu_ps(to + (k + j) * kRegisterColumns<T> + i, r[j]);
      }
    }
  }
#endif
  for (; k < length; ++k) {
    CF_UNROLL for (int i = 0; i < kRegisterColumns<T>; ++i) to[k * kRegisterColumns<T> + i] = from[i * kStride + k];
  }
}

template <class T>
__attribute__((noinline)) void pack_columns_with(const T* const* rows, int count, const Frame<T>& frame, T* packed,
                                                 T* minus_norms) {
  alignas(64) T staged[kRegisterColumns<T> * kStride];
  for (int j = 0; j < count; j += kRegisterColumns<T>, packed += frame.width * kRegisterColumns<T>) {
    const int present = least(kRegisterColumns<T>, count - j);
    double norms[kRegisterColumns<T>] = {};
    for (std::int64_t first = 0; first < frame.width; first += frame.chain) {
      const int length = least(frame.chain, frame.width - first);
      map_rows(rows + j, present, kRegisterColumns<T>, frame, first, length, T(1), staged, norms);
      transpose(staged, length, packed + first * kRegisterColumns<T>);
    }
    write_minus_norms(norms, present, kRegisterColumns<T>, minus_norms ? minus_norms + j : nullptr);
  }
}

template <class T>
void pack_rows(const T* const* rows, int count, const Frame<T>& frame, T* packed) {
  pack_rows_with<T>(rows, count, frame, 1, packed, nullptr);
}

template <class T>
void pack_columns(const T* const* rows, int count, const Frame<T>& frame, T* packed) {
  pack_columns_with<T>(rows, count, frame, packed, nullptr);
}

template <class T>
void pack_rows_to_expand(const T* const* rows, int count, std::int64_t, const Frame<T>& frame, Packing<T> to) {
  pack_rows_with<T>(rows, count, frame, 2, static_cast<T*>(to.values), to.minus_norms);
}

template <class T>
void pack_columns_to_expand(const T* const* rows, int count, std::int64_t, const Frame<T>& frame, Packing<T> to) {
  pack_columns_with<T>(rows, count, frame, static_cast<T*>(to.values), to.minus_norms);
}

}  // namespace credal_fast::detail::CF_ISA
