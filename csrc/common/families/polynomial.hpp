// The polynomial kernel (gamma <x, y> + coef0)^degree, of which the linear kernel is a case.
#pragma once

#include "common/families/family.hpp"

namespace credal_fast::detail {

template <>
struct Formula<Profile::power> {
  template <class Math, class V, class T>
  static CF_INLINE V value(V z, T degree, T offset) {
    const V base = z + offset;
    V product = base;
    for (int done = 1; done < static_cast<int>(degree); ++done) product = product * base;
    return product;
  }
  template <class Math, class V, class T>
  static CF_INLINE V slope(V z, V, T degree, T offset) {
    V product = z * T(0) + degree;
    for (int done = 1; done < static_cast<int>(degree); ++done) product = product * (z + offset);
    return product;
  }
  static Sensitivity sensitivity(double) { return {kUnbounded, 1}; }
};

inline void check_polynomial(const Kernel::Term& term) {
  constexpr int kMaxDegree = 1024;
  require(term.shape >= 1 && term.shape <= kMaxDegree && term.shape == std::floor(term.shape),
          "degree must be a whole number from 1 to ", kMaxDegree, ", got ", term.shape);
  require(is_positive(term.gamma), "gamma must be positive and finite, got ", term.gamma);
  require(std::isfinite(term.coef0), "coef0 must be finite, got ", term.coef0);
}

inline Stage polynomial_stage(const Kernel::Term& term, PassScale) {
  return {Profile::power, term.weight, term.gamma, term.shape, term.coef0};
}

inline constexpr FamilyRules kPolynomial{"polynomial", Metric::dot, Unit::none, check_polynomial, polynomial_stage};

}  // namespace credal_fast::detail
