// The rational quadratic (1 + z)^-alpha, with z = d² / (2 alpha sigma²).
#pragma once

#include "common/families/exponential.hpp"

namespace credal_fast::detail {

template <>
struct Formula<Profile::rational_quadratic> {
  template <class Math, class V, class T>
  static CF_INLINE V value(V z, T alpha, T) {
    const T largest = T(sizeof(T) == 4 ? 1e37 : 1e307);
    return Math::exp2(Math::log1p(Math::min(z, largest)) * (alpha * T(-kLog2E)));
  }
  template <class Math, class V, class T>
  static CF_INLINE V slope(V z, V f, T alpha, T) {
    return f * -alpha / (z + T(1));
  }
  static Sensitivity sensitivity(double alpha) { return {alpha, 0.368}; }
};

// alpha = 1, which needs no logarithm.
template <>
struct Formula<Profile::cauchy> {
  template <class Math, class V, class T>
  static CF_INLINE V value(V z, T, T) {
    return T(1) / (z + T(1));
  }
  template <class Math, class V, class T>
  static CF_INLINE V slope(V, V f, T, T) {
    return -(f * f);
  }
  static Sensitivity sensitivity(double) { return {1, 0.25}; }
};

inline void check_rational_quadratic(const Kernel::Term& term) {
  require(is_positive(term.shape), "alpha must be positive and finite, got ", term.shape);
}

inline Stage rational_quadratic_stage(const Kernel::Term& term, PassScale scale) {
  // Outside these limits the kernel is the Gaussian, or the constant 1, to the last bit.
  if (term.shape >= 1e17) return gaussian_stage(term, scale);
  const double alpha = std::fmax(term.shape, 1e-100);
  const Profile profile = alpha == 1 ? Profile::cauchy : Profile::rational_quadratic;
  return {profile, term.weight, scale.half_square() / alpha, alpha, 0};
}

// A heavy tail still tells distances apart where their squares overflow the type. With an alpha below 1e-16 the kernel
// is 1 at any distance.
inline bool rational_quadratic_tail(const Kernel::Term& term) { return term.shape < 0.05 && term.shape > 1e-16; }
inline bool rational_quadratic_float64(const Stage& stage) {
  return stage.profile == Profile::rational_quadratic && (stage.shape < 0.5 || stage.shape > 1e9);
}

inline constexpr FamilyRules kRationalQuadratic{
    "rational_quadratic",     Metric::squared_l2,      Unit::bandwidth,           check_rational_quadratic,
    rational_quadratic_stage, rational_quadratic_tail, rational_quadratic_float64};

}  // namespace credal_fast::detail
