// The energy kernel, -d. It has no bandwidth.
#pragma once

#include "common/families/family.hpp"

namespace credal_fast::detail {

template <>
struct Formula<Profile::root> {
  template <class Math, class V, class T>
  static CF_INLINE V value(V z, T, T) {
    return Math::sqrt(z);
  }
  template <class Math, class V, class T>
  static CF_INLINE V slope(V, V f, T, T) {
    return Math::inverse_or_zero(f) * T(0.5);
  }
  static Sensitivity sensitivity(double) { return {kUnbounded, 0.5}; }
};

inline Stage energy_stage(const Kernel::Term& term, PassScale scale) {
  return {Profile::root, -term.weight * scale.unit, 1, 0, 0};
}

inline constexpr FamilyRules kEnergy{"energy", Metric::squared_l2, Unit::data, no_own_parameters, energy_stage};

}  // namespace credal_fast::detail
