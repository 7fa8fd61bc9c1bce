// Where the expansion s = |u|² + |v|² - 2 u.v may be trusted, for centred and scaled rows u and v.
//
// Its rounding error is at most E N, with N = |u|² + |v|² and E the unit roundoff times the longest chain of additions.
// The kernel value f(s) is then off by |f'(s)| E N, so a pair is safe when |f'(s)| N is within a budget B. With
// n = |v|², the triangle inequality gives N <= n + (sqrt(n) + sqrt(s))² <= 3 n + 2 s, so safety can be read from one
// side's norm and s alone:
//
//   every s is safe       if 3 n max|f'| + 2 c <= B, where c = max s |f'(s)|
//   s >= tau n is safe    for the tau at which c N / s = B
//   s >= log2(3 ln2 n / (B - 2 c)) is safe, if f is 2^-s
//
// Ordinary data meets the first condition, and pays nothing. An engine recomputes unsafe pairs from differences.
//
// An arithmetic may also add noise: an error with mean 0 that is independent from row to row, and whose standard
// deviation in s is at most K sqrt(n s). In a mean over many rows it shrinks with the root of their count, so a pair is
// safe when |f'(s)| sqrt(n s) is within a second budget D. That gives three conditions of the same form:
//
//   every s is safe       if n c max|f'| <= D²
//   s >= c² n / D² is safe
//   s >= log2(n c ln2 / D²) is safe, if f is 2^-s
#pragma once

#include <cmath>

#include "common/inline.hpp"
#include "common/plan.hpp"

namespace credal_fast::detail {

struct Guard {
  bool usable;        // false: no norm is small enough, so take differences throughout
  double safe_norm;   // up to this n, every s is safe
  double relative;    // tau
  double log_factor;  // 1 / safe_norm if f is 2^-s, else 0
  double margin;      // times n: how far the computed s may lie above the true one

  // For n above safe_norm, the least computed s that is safe.
  CF_INLINE double least_safe(double n) const {
    const double by_ratio = relative * n;
    const double by_decay = log_factor > 0 ? ::log2(log_factor * n) : by_ratio;
    return (by_decay < by_ratio ? by_decay : by_ratio) + margin * n;
  }
};

// How far a kernel value, and MMD², may be from what direct float64 differences give.
struct Promise {
  double value, mmd2;
};
constexpr Promise kFloat32Promise{2e-5, 1e-6}, kFloat64Promise{1e-11, 1e-12};

// An arithmetic's error in s, per unit of N, and the promise that it has to keep.
struct ExpansionError {
  double worst;  // E
  double typical;
  Promise promise;
  double noise = 0;  // K
};

// Of dot products that are summed in floating point, in chains of `chain` features.
ExpansionError float_error(bool float64, Index width, Index chain);

// For a squared_l2 group. With noise, the promise is kept only for means over `averaged_rows` rows on either side.
Guard make_guard(const Group& group, const ExpansionError& error, double averaged_rows = 1);

}  // namespace credal_fast::detail
