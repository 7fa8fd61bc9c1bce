// Where families and profiles are registered. The switches have no default, so the compiler names what is missing.
#pragma once

#include <string_view>

#include "common/families/energy.hpp"
#include "common/families/exponential.hpp"
#include "common/families/matern.hpp"
#include "common/families/polynomial.hpp"
#include "common/families/rational_quadratic.hpp"

namespace credal_fast::detail {

// Null for a number that names no family.
inline const FamilyRules* find_rules(Kernel::Family family) {
  switch (family) {
    case Kernel::Family::gaussian:
      return &kGaussian;
    case Kernel::Family::laplacian:
      return &kLaplacian;
    case Kernel::Family::matern:
      return &kMatern;
    case Kernel::Family::rational_quadratic:
      return &kRationalQuadratic;
    case Kernel::Family::energy:
      return &kEnergy;
    case Kernel::Family::polynomial:
      return &kPolynomial;
  }
  return nullptr;
}

inline const FamilyRules& rules_of(const Kernel::Term& term) {
  const FamilyRules* rules = find_rules(term.family);
  require(rules != nullptr, "unknown kernel family ", static_cast<int>(term.family));
  return *rules;
}

inline Kernel::Family family_named(std::string_view name) {
  for (int number = 0; const FamilyRules* rules = find_rules(Kernel::Family(number)); ++number) {
    if (name == rules->name) return Kernel::Family(number);
  }
  refuse("unknown kernel family ", name);
}

// No family's: it hands s itself to the search for a median.
template <>
struct Formula<Profile::identity> {
  template <class Math, class V, class T>
  static CF_INLINE V value(V z, T, T) {
    return z;
  }
  template <class Math, class V, class T>
  static CF_INLINE V slope(V z, V, T, T) {
    return z * T(0) + T(1);
  }
  static Sensitivity sensitivity(double) { return {kUnbounded, 1}; }
};

template <Profile P>
struct ProfileTag {
  static constexpr Profile value = P;
};

// Calls visit(ProfileTag<profile>()), so that a loop over a tile is dispatched once.
template <class Visit>
CF_INLINE void visit_profile(Profile profile, Visit&& visit) {
  switch (profile) {
    case Profile::exponential:
      return visit(ProfileTag<Profile::exponential>());
    case Profile::matern12:
      return visit(ProfileTag<Profile::matern12>());
    case Profile::matern32:
      return visit(ProfileTag<Profile::matern32>());
    case Profile::matern52:
      return visit(ProfileTag<Profile::matern52>());
    case Profile::cauchy:
      return visit(ProfileTag<Profile::cauchy>());
    case Profile::rational_quadratic:
      return visit(ProfileTag<Profile::rational_quadratic>());
    case Profile::root:
      return visit(ProfileTag<Profile::root>());
    case Profile::identity:
      return visit(ProfileTag<Profile::identity>());
    case Profile::power:
      return visit(ProfileTag<Profile::power>());
  }
}

}  // namespace credal_fast::detail
