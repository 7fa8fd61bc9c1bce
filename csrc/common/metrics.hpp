// A metric reduces two rows to one number s, feature by feature. Each feature has a multiplier m.
#pragma once

#include <cmath>

#include "common/inline.hpp"

namespace credal_fast::detail {

enum class Metric {
  squared_l2,  // sum of (m (a - b))²
  l1,          // sum of |m (a - b)|
  dot,         // sum of (m a) (m b)
};

template <Metric M>
struct MetricTag {
  static constexpr Metric value = M;
};

// Calls visit(MetricTag<metric>()), so that a loop over a tile is dispatched once.
template <class Visit>
CF_INLINE void visit_metric(Metric metric, Visit&& visit) {
  switch (metric) {
    case Metric::squared_l2:
      return visit(MetricTag<Metric::squared_l2>());
    case Metric::l1:
      return visit(MetricTag<Metric::l1>());
    case Metric::dot:
      return visit(MetricTag<Metric::dot>());
  }
}

// Whether s depends on a - b alone.
CF_INLINE constexpr bool is_distance(Metric metric) {
  switch (metric) {
    case Metric::squared_l2:
    case Metric::l1:
      return true;
    case Metric::dot:
      return false;
  }
  return false;
}

// s grows as this power of the rows' scale.
CF_INLINE constexpr int degree_of(Metric metric) {
  switch (metric) {
    case Metric::squared_l2:
    case Metric::dot:
      return 2;
    case Metric::l1:
      return 1;
  }
  return 0;
}

inline double to_length(Metric metric, double s) { return degree_of(metric) == 2 ? std::sqrt(s) : s; }

// One feature's step, where all multipliers are 1. Math supplies abs for V, a scalar or a vector.
template <Metric M, class Math, class V>
CF_INLINE V metric_step(V sum, V a, V b) {
  if constexpr (M == Metric::dot) {
    return sum + a * b;
  } else if constexpr (M == Metric::l1) {
    return sum + Math::abs(a - b);
  } else {
    static_assert(M == Metric::squared_l2);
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
    static_assert(M == Metric::squared_l2);
    const V difference = (a - b) * m;
    return sum + difference * difference;
  }
}

}  // namespace credal_fast::detail
