// Derivatives of the profiles over a tile, and their contraction with differences of rows.
#pragma once

#include "cpu/simd/math.hpp"
#include "cpu/simd/multiply.hpp"

namespace credal_fast::detail::CF_ISA {

template <class T, Profile P>
__attribute__((noinline)) void differentiate_with(const Stage& stage, const Derivative<T>& d) {
  using Row = Batch<T, 2>;
  const auto load_row = [](const T* from) { return Row{{load(from), load(from + kLanes<T>)}}; };
  const T factor = T(stage.factor), shape = T(stage.shape), offset = T(stage.offset);
  const T slope_factor = T(stage.weight * stage.factor);
  T masked_weights[kTileColumns];
  for (int i = 0; i < d.rows; ++i) {
    const T* weights = d.weights + i * d.weight_step;
    if (i + d.skipped >= 0 && i + d.skipped < d.columns) {
      __builtin_memcpy(masked_weights, weights, sizeof masked_weights);
      masked_weights[i + d.skipped] = 0;
      weights = masked_weights;
    }
    Row values{}, stretches{};
    for (int j = 0; j < d.columns; j += kRegisterColumns<T>) {
      Row z = load_row(d.s + i * kStride + j) * factor;
      // An infinite distance times its slope of 0 would be NaN.
      if constexpr (P != Profile::power) z = Math<T>::min(z, T(sizeof(T) == 4 ? 1e37 : 1e307));
      const Row value = Formula<P>::template value<Math<T>>(z, shape, offset), w = load_row(weights + j);
      const Row slope = Formula<P>::template slope<Math<T>>(z, value, shape, offset) * w;
      values = values + value * w;
      stretches = stretches + slope * z;
      T* to = d.slopes + i * kStride + j;
      const Row slopes = d.accumulate ? slope * slope_factor + load_row(to) : slope * slope_factor;
      store(to, slopes.v[0]);
      store(to + kLanes<T>, slopes.v[1]);
    }
    d.values[i] += stage.weight * sum_lanes(fold_wide(values.v[0] + values.v[1]));
    d.stretches[i] += stage.weight * sum_lanes(fold_wide(stretches.v[0] + stretches.v[1]));
  }
}

template <class T>
void differentiate(const Stage& stage, const Derivative<T>& derivative) {
  visit_profile(stage.profile, [&](auto tag) { differentiate_with<T, tag.value>(stage, derivative); });
}

template <class T, Metric M>
CF_INLINE void pull_with(const Operands<T>& operands, const T* multipliers, const T* slopes, double* out,
                         std::int64_t out_stride) {
  const auto pull = [](Vec<T> slope, Vec<T> difference) __attribute__((always_inline)) {
    static_assert(M == Metric::squared_l2 || M == Metric::l1);
    if constexpr (M == Metric::squared_l2) return slope * difference;
    return (difference > T(0) ? slope : Vec<T>{}) - (difference < T(0) ? slope : Vec<T>{});
  };
  for (std::int64_t first = 0; first < operands.width; first += operands.chain) {
    const Chain<T> chain(operands, first);
    for (int k = 0; k < chain.length; ++k) {
      const double scale = M == Metric::l1 ? 1 : multipliers[first + k];
      for (int i = 0; i < operands.row_count; ++i) {
        const Vec<T> a = splat(chain.row(i)[k]);
        Vec<T> left{}, right{};
        for (int j = 0; j < operands.column_count; j += kRegisterColumns<T>) {
          const T *slope = slopes + i * kStride + j, *b = chain.column(j) + k * kRegisterColumns<T>;
          left += pull(load(slope), a - load(b));
          right += pull(load(slope + kLanes<T>), a - load(b + kLanes<T>));
        }
        out[i * out_stride + first + k] -= scale * sum_lanes(fold_wide(left + right));
      }
    }
  }
}

template <class T>
void pull_differences(Metric metric, const Operands<T>& operands, const T* multipliers, const T* slopes, double* out,
                      std::int64_t out_stride) {
  visit_metric(metric, [&](auto tag) {
    if constexpr (is_distance(tag.value)) pull_with<T, tag.value>(operands, multipliers, slopes, out, out_stride);
  });
}

}  // namespace credal_fast::detail::CF_ISA
