// The Matérn kernels: a polynomial in r = sqrt(z) = sqrt(2 nu) d / sigma, times exp(-r).
#pragma once

#include "common/families/family.hpp"

namespace credal_fast::detail {

template <class Math, class V, class T>
struct MaternParts {
  // exp(-1000) is 0, and infinity * 0 would be NaN.
  CF_INLINE explicit MaternParts(V z) : r(Math::min(Math::sqrt(z), T(1000))), decay(Math::exp2(r * T(-kLog2E))) {}
  V r, decay;
};

template <>
struct Formula<Profile::matern12> {
  template <class Math, class V, class T>
  static CF_INLINE V value(V z, T, T) {
    return MaternParts<Math, V, T>(z).decay;
  }
  template <class Math, class V, class T>
  static CF_INLINE V slope(V z, V f, T, T) {
    return f * T(-0.5) * Math::inverse_or_zero(MaternParts<Math, V, T>(z).r);
  }
  static Sensitivity sensitivity(double) { return {kUnbounded, 0.184}; }
};

template <>
struct Formula<Profile::matern32> {
  template <class Math, class V, class T>
  static CF_INLINE V value(V z, T, T) {
    const MaternParts<Math, V, T> at(z);
    return (at.r + T(1)) * at.decay;
  }
  template <class Math, class V, class T>
  static CF_INLINE V slope(V z, V, T, T) {
    return MaternParts<Math, V, T>(z).decay * T(-0.5);
  }
  static Sensitivity sensitivity(double) { return {0.5, 0.271}; }
};

template <>
struct Formula<Profile::matern52> {
  template <class Math, class V, class T>
  static CF_INLINE V value(V z, T, T) {
    const MaternParts<Math, V, T> at(z);
    return ((at.r * T(1.0 / 3) + T(1)) * at.r + T(1)) * at.decay;
  }
  template <class Math, class V, class T>
  static CF_INLINE V slope(V z, V, T, T) {
    const MaternParts<Math, V, T> at(z);
    return (at.r + T(1)) * at.decay * T(-1.0 / 6);
  }
  static Sensitivity sensitivity(double) { return {1.0 / 6, 0.303}; }
};

inline Profile matern_profile(double nu) {
  if (nu == 0.5) return Profile::matern12;
  if (nu == 1.5) return Profile::matern32;
  if (nu == 2.5) return Profile::matern52;
  refuse("nu must be 0.5, 1.5 or 2.5, got ", nu);
}

inline void check_matern(const Kernel::Term& term) { matern_profile(term.shape); }

inline Stage matern_stage(const Kernel::Term& term, PassScale scale) {
  return {matern_profile(term.shape), term.weight, 4 * term.shape * scale.half_square(), 0, 0};
}

inline constexpr FamilyRules kMatern{"matern", Metric::squared_l2, Unit::bandwidth, check_matern, matern_stage};

}  // namespace credal_fast::detail
