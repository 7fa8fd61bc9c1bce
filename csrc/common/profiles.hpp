// A profile turns z = factor * s, for a metric's value s, into a kernel value. For a distance, z is in [0, infinity].
//
// Each is written once for scalars and vectors. Math supplies, for a value type V with lanes of type T:
//   exp2(V) for arguments in [-infinity, 0];  log1p(V) for finite arguments >= 0;  sqrt(V);  min(V, T)
#pragma once

#include "common/inline.hpp"

namespace credal_fast::detail {

enum class Profile { exponential, matern12, matern32, matern52, cauchy, rational_quadratic, root, identity, power };

// One term of a kernel: weight * profile(factor * s).
struct Stage {
  Profile profile;
  double weight;
  double factor;
  double shape;   // rational_quadratic: alpha. power: the degree
  double offset;  // power only
};

constexpr double kLog2E = 1.4426950408889634074;

template <Profile P, class Math, class V, class T>
CF_INLINE V profile_value(V z, [[maybe_unused]] T shape, [[maybe_unused]] T offset) {
  if constexpr (P == Profile::exponential) {
    return Math::exp2(-z);
  } else if constexpr (P == Profile::matern12 || P == Profile::matern32 || P == Profile::matern52) {
    const V r = Math::min(Math::sqrt(z), T(1000));  // exp(-1000) is 0, and infinity * 0 would be NaN
    const V decay = Math::exp2(r * T(-kLog2E));
    if constexpr (P == Profile::matern12) {
      return decay;
    } else if constexpr (P == Profile::matern32) {
      return (r + T(1)) * decay;
    } else {
      return ((r * T(1.0 / 3) + T(1)) * r + T(1)) * decay;
    }
  } else if constexpr (P == Profile::cauchy) {  // the rational quadratic with alpha = 1
    return T(1) / (z + T(1));
  } else if constexpr (P == Profile::rational_quadratic) {
    const T largest = T(sizeof(T) == 4 ? 1e37 : 1e307);
    return Math::exp2(Math::log1p(Math::min(z, largest)) * (shape * T(-kLog2E)));
  } else if constexpr (P == Profile::root) {
    return Math::sqrt(z);
  } else if constexpr (P == Profile::identity) {
    return z;
  } else {
    const V base = z + offset;
    V value = base;
    for (int done = 1; done < static_cast<int>(shape); ++done) value = value * base;
    return value;
  }
}

template <class V>
struct ValueAndSlope {
  V value, slope;
};

// f(z) and f'(z), for finite z. Where f has a kink, at z = 0, the slope is taken as 0. Math also supplies
// inverse_or_zero(V), for arguments >= 0.
template <Profile P, class Math, class V, class T>
CF_INLINE ValueAndSlope<V> profile_with_slope(V z, T shape, T offset) {
  const V value = profile_value<P, Math>(z, shape, offset);
  if constexpr (P == Profile::exponential) {
    return {value, value * T(-1 / kLog2E)};
  } else if constexpr (P == Profile::matern12 || P == Profile::matern32 || P == Profile::matern52) {
    const V r = Math::min(Math::sqrt(z), T(1000));
    const V decay = Math::exp2(r * T(-kLog2E));
    if constexpr (P == Profile::matern12) {
      return {value, decay * T(-0.5) * Math::inverse_or_zero(r)};
    } else if constexpr (P == Profile::matern32) {
      return {value, decay * T(-0.5)};
    } else {
      return {value, (r + T(1)) * decay * T(-1.0 / 6)};
    }
  } else if constexpr (P == Profile::cauchy) {
    return {value, -(value * value)};
  } else if constexpr (P == Profile::rational_quadratic) {
    return {value, value * -shape / (z + T(1))};
  } else if constexpr (P == Profile::root) {
    return {value, Math::inverse_or_zero(value) * T(0.5)};
  } else {
    V slope = z * T(0) + (P == Profile::power ? shape : T(1));
    for (int done = 1; done < static_cast<int>(shape); ++done) slope = slope * (z + offset);
    return {value, slope};
  }
}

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
