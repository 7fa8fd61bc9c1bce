// Distances from differences of the raw values. Nothing cancels, so s has a small relative error whatever the data.
#pragma once

#include "cpu/simd/math.hpp"
#include "cpu/simd/multiply.hpp"

namespace credal_fast::detail::CF_ISA {

// Shorter than the product's register tile, to leave registers for the differences.
constexpr int kDifferenceRows = kRegisterRows * 2 / 3;

template <class T, Metric M, bool Common>
__attribute__((noinline)) void differences_with(const Operands<T>& operands, const T* multipliers, T* tile) {
  static_assert(!Common || M == Metric::squared_l2);
  const T factor = Common ? multipliers[0] * multipliers[0] : T(1);
  for (std::int64_t first = 0; first < operands.width; first += operands.chain) {
    const Chain<T> chain(operands, first);
    for (int j = 0; j < operands.column_count; j += kRegisterColumns<T>) {
      for (int i = 0; i < operands.row_count; i += kDifferenceRows) {
        const T *rows = chain.row(i), *columns = chain.column(j);
        Vec<T> sums[2 * kDifferenceRows] = {};
        for (int k = 0; k < chain.length; ++k, columns += kRegisterColumns<T>) {
          CF_FOR_REGISTERS(r, c, kDifferenceRows) {
            const Vec<T> a = splat(rows[r * kStride + k]), b = load(columns + c * kLanes<T>);
            Vec<T>& sum = sums[2 * r + c];
            sum = Common ? metric_step<M, Math<T>>(sum, a, b)
                         : metric_step<M, Math<T>>(sum, a, b, splat(multipliers[first + k]));
          }
        }
        CF_FOR_REGISTERS(r, c, kDifferenceRows) {
          T* at = tile + (i + r) * kStride + j + c * kLanes<T>;
          store(at, first == 0 ? sums[2 * r + c] * factor : sums[2 * r + c] * factor + load(at));
        }
      }
    }
  }
}

template <class T>
void differences(Metric metric, const Operands<T>& operands, const T* multipliers, bool common, T* tile) {
  // In l1 the multiplication rides on the addition, so a common multiplier saves nothing.
  if (metric == Metric::squared_l2 && common) {
    return differences_with<T, Metric::squared_l2, true>(operands, multipliers, tile);
  }
  visit_metric(metric, [&](auto tag) {
    if constexpr (is_distance(tag.value)) differences_with<T, tag.value, false>(operands, multipliers, tile);
  });
}

template <class T, Metric M>
CF_INLINE double pair_with(const T* a, const T* b, const double* multipliers, std::int64_t width) {
  constexpr int kStep = kLanes<double>;
  const auto step = [&](Vec<double> sum, std::int64_t k) __attribute__((always_inline)) {
    return metric_step<M, Math<double>>(sum, load_wide(a + k), load_wide(b + k), load(multipliers + k));
  };
  double total = 0;
  std::int64_t k = 0;
  if (width >= kStep) {
    Vec<double> even{}, odd{};
    for (; k + 2 * kStep <= width; k += 2 * kStep) {
      even = step(even, k);
      odd = step(odd, k + kStep);
    }
    if (k + kStep <= width) {
      even = step(even, k);
      k += kStep;
    }
    total = sum_lanes(even + odd);
  }
  CF_UNROLL for (int i = 0; i < kStep - 1; ++i) {
    if (k + i >= width) break;
    total = metric_step<M, Math<double>>(total, double(a[k + i]), double(b[k + i]), multipliers[k + i]);
  }
  return total;
}

template <class T>
double pair(Metric metric, const T* a, const T* b, const double* multipliers, std::int64_t width) {
  double s = 0;
  visit_metric(metric,
               [&](auto tag) __attribute__((always_inline)) { s = pair_with<T, tag.value>(a, b, multipliers, width); });
  return s;
}

}  // namespace credal_fast::detail::CF_ISA
