// A metric reduces two rows to one number s, feature by feature. Each feature has a multiplier m.
#pragma once

#include "common/inline.hpp"

namespace credal_fast::detail {

enum class Metric {
  squared_l2,  // sum of (m (a - b))²
  l1,          // sum of |m (a - b)|
  dot,         // sum of (m a) (m b)
};

// One feature's step, where all multipliers are 1. Math supplies abs for V, a scalar or a vector.
template <Metric M, class Math, class V>
CF_INLINE V metric_step(V sum, V a, V b) {
  if constexpr (M == Metric::dot) {
    return sum + a * b;
  } else if constexpr (M == Metric::l1) {
    return sum + Math::abs(a - b);
  } else {
    return sum + (a - b) * (a - b);
  }
}

// Subtracting before multiplying keeps a difference exact to one rounding, whatever the offset of the data.
template <Metric M, class Math, class V>
CF_INLINE V metric_step(V sum, V a, V b, V m) {
  if constexpr (M == Metric::dot) {
    return sum + (a * m) * (b * m);
  } else if constexpr (M == Metric::l1) {
    return sum + Math::abs(a - b) * m;
  } else {
    const V difference = (a - b) * m;
    return sum + difference * difference;
  }
}

}  // namespace credal_fast::detail
