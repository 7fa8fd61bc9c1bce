// What a family of kernels has to state. Each file beside this one holds all of it for one family or two.
#pragma once

#include <cmath>
#include <limits>

#include "common/checks.hpp"
#include "common/inline.hpp"
#include "common/metrics.hpp"
#include "credal_fast/kernel.hpp"

namespace credal_fast::detail {

// A profile f turns z = factor * s, for a metric's value s, into a kernel value. For a distance, z is in [0, infinity].
enum class Profile { exponential, matern12, matern32, matern52, cauchy, rational_quadratic, root, identity, power };

// One term of a kernel: weight * f(factor * s).
struct Stage {
  Profile profile;
  double weight;
  double factor;
  double shape;   // rational_quadratic: alpha. power: the degree
  double offset;  // power only
};

// How much a profile magnifies an error. For an unbounded profile the elasticity is relative to f(z).
struct Sensitivity {
  double slope;       // max |f'(z)|
  double elasticity;  // max z |f'(z)|
};

// A profile's formulas, written once for scalars and vectors. A specialisation has:
//   value<Math>(z, shape, offset)           f(z)
//   slope<Math>(z, f(z), shape, offset)     f'(z), for finite z. Where f has a kink, at z = 0, it is taken as 0
//   sensitivity(shape)
// Math supplies, for a value type V with lanes of type T:
//   exp2(V) for arguments in [-infinity, 0];  log1p(V) for finite arguments >= 0;  sqrt(V);  min(V, T);
//   inverse_or_zero(V) for arguments >= 0
template <Profile P>
struct Formula;

// Where the length comes from at which a pass's s is 1.
enum class Unit { bandwidth, data, none };

constexpr double kLog2E = 1.4426950408889634074;
constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// The pass that a term joins.
struct PassScale {
  double unit;         // the length at which s is 1
  double sigma_ratio;  // the bandwidth of the pass's first term, over this term's

  // d² / (2 sigma²) per unit of s, for a Euclidean distance d and this term's bandwidth.
  double half_square() const { return sigma_ratio * sigma_ratio / kLog2E; }
};

struct FamilyRules {
  const char* name;
  Metric metric;
  Unit unit;
  void (*check)(const Kernel::Term& term);  // of the parameters that only this family has
  Stage (*stage)(const Kernel::Term& term, PassScale scale);
  // For a family that can decay very slowly. Absent means never.
  bool (*has_heavy_tail)(const Kernel::Term& term) = nullptr;
  bool (*needs_float64)(const Stage& stage) = nullptr;
};

inline bool is_positive(double value) { return std::isfinite(value) && value > 0; }
inline void no_own_parameters(const Kernel::Term&) {}

}  // namespace credal_fast::detail
