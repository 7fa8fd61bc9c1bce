// The two ends of the matrix product that turns slopes into gradients. cpu/form.hpp gives the formula.
#pragma once

#include "cpu/isa.hpp"
#include "cpu/simd/vector.hpp"

namespace credal_fast::detail::CF_ISA {

// A few features of each row make a stride too long for the hardware's prefetcher.
constexpr int kRowsAhead = 6;

template <class T>
CF_INLINE void prefetch_features(const T* row, const Features<T>& features) {
  for (int k = 0; k < features.count; k += 64 / sizeof(T)) __builtin_prefetch(row + features.first + k);
}

template <class T>
void pack_features(const T* const* rows, int count, const Features<T>& features, T* packed) {
  constexpr int kColumns = kRegisterColumns<T>;
  const T *centre = features.centre, *multipliers = features.multipliers;
  const int width = features.count, whole = width / kLanes<T> * kLanes<T>;
  for (int j = 0; j < count; ++j, packed += kColumns) {
    const T* x = rows[j] + features.first;
    const auto at = [=](unsigned k) { return packed + k / kColumns * kColumns * count + k % kColumns; };
    if (j + kRowsAhead < count) prefetch_features(rows[j + kRowsAhead], features);
    for (int k = 0; k < whole; k += kLanes<T>) store(at(k), (load(x + k) - load(centre + k)) * load(multipliers + k));
    for (int k = whole; k < round_up(width, kColumns); k += kLanes<T>) store(at(k), Vec<T>{});
    for (int k = whole; k < width; ++k) *at(k) = (x[k] - centre[k]) * multipliers[k];
  }
}

template <class T>
bool finish_pull(const T* const* rows, int count, const Features<T>& features, const double* slope_sums,
                 const T* products, bool accumulate, T* const* gradients) {
  const T *centre = features.centre, *multipliers = features.multipliers;
  const int width = features.count;
  Vec<T> zeros{};  // unless a gradient is not finite
  T zero = 0;
  for (int i = 0; i < count; ++i, products += kStride) {
    if (const int next = i + kRowsAhead; next < count && gradients[next] != nullptr) {
      prefetch_features(rows[next], features);
      prefetch_features(gradients[next], features);
    }
    if (gradients[i] == nullptr) continue;
    const T *x = rows[i] + features.first, sum = T(slope_sums[i]);
    T* out = gradients[i] + features.first;
    const auto pull = [=](auto raw, auto mean, auto multiplier, auto product) {
      return (sum * ((raw - mean) * multiplier) - product) * (multiplier + multiplier);
    };
    int k = 0;
    for (; k + kLanes<T> <= width; k += kLanes<T>) {
      Vec<T> gradient = pull(load(x + k), load(centre + k), load(multipliers + k), load(products + k));
      if (accumulate) gradient += load(out + k);
      store(out + k, gradient);
      zeros += gradient - gradient;
    }
    for (; k < width; ++k) {
      out[k] = pull(x[k], centre[k], multipliers[k], products[k]) + (accumulate ? out[k] : 0);
      zero += out[k] - out[k];
    }
  }
  return zero + sum_lanes(fold_wide(zeros)) == 0;
}

}  // namespace credal_fast::detail::CF_ISA
