// The Gaussian exp(-d² / (2 sigma²)) and the Laplacian exp(-|x - y|_1 / sigma). Both are 2^-z.
#pragma once

#include "common/families/family.hpp"

namespace credal_fast::detail {

template <>
struct Formula<Profile::exponential> {
  template <class Math, class V, class T>
  static CF_INLINE V value(V z, T, T) {
    return Math::exp2(-z);
  }
  template <class Math, class V, class T>
  static CF_INLINE V slope(V, V f, T, T) {
    return f * T(-1 / kLog2E);
  }
  static Sensitivity sensitivity(double) { return {1 / kLog2E, 0.368}; }
};

inline Stage gaussian_stage(const Kernel::Term& term, PassScale scale) {
  return {Profile::exponential, term.weight, scale.sigma_ratio * scale.sigma_ratio, 0, 0};
}

inline Stage laplacian_stage(const Kernel::Term& term, PassScale scale) {
  return {Profile::exponential, term.weight, scale.sigma_ratio, 0, 0};
}

inline constexpr FamilyRules kGaussian{"gaussian", Metric::squared_l2, Unit::bandwidth, no_own_parameters,
                                       gaussian_stage};
inline constexpr FamilyRules kLaplacian{"laplacian", Metric::l1, Unit::bandwidth, no_own_parameters, laplacian_stage};

}  // namespace credal_fast::detail
