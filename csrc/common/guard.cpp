#include "common/guard.hpp"

#include <algorithm>
#include <limits>

namespace credal_fast::detail {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// max |f'(z)| and max z |f'(z)|. For an unbounded profile the second is relative to f(z).
struct Sensitivity {
  double slope, elasticity;
};

Sensitivity sensitivity(const Stage& stage) {
  switch (stage.profile) {
    case Profile::exponential:
      return {1 / kLog2E, 0.368};
    case Profile::matern12:
      return {kInfinity, 0.184};
    case Profile::matern32:
      return {0.5, 0.271};
    case Profile::matern52:
      return {1.0 / 6, 0.303};
    case Profile::cauchy:
      return {1, 0.25};
    case Profile::rational_quadratic:
      return {stage.shape, 0.368};
    case Profile::root:
      return {kInfinity, 0.5};
    case Profile::identity:
    case Profile::power:
      break;
  }
  return {kInfinity, 1};
}

}  // namespace

Guard make_guard(const Group& group, bool float64, Index chain) {
  double slope = 0, elasticity = 0, total = 0;
  for (const Stage& stage : group.stages) total += std::abs(stage.weight);
  for (const Stage& stage : group.stages) {
    const Sensitivity own = sensitivity(stage);
    const double share = std::abs(stage.weight) / total;
    if (share > 0) slope += share * own.slope * stage.factor;
    elasticity += share * own.elasticity;
  }

  const double roundoff = float64 ? 0x1p-53 : 0x1p-24;
  const auto length = static_cast<double>(std::min(chain, group.width()));
  // The 12 covers centring, scaling, the norms and adding them.
  const double error = roundoff * (length + std::ceil(static_cast<double>(group.width()) / length) + 12);
  // The worst case must keep the promise for one value, with a tenth left for the profile's own rounding. And since
  // errors on duplicated rows do not average out, the typical case, which grows as the root of the chain's length, must
  // stay well within the tolerance for MMD².
  const double worst_case = 0.9 * (float64 ? 1e-11 : 2e-5) / error;
  const double typical = 0.54 * (float64 ? 1e-12 : 1e-6) / roundoff * std::sqrt(7 / (length + 4));
  const double budget = std::min(worst_case, typical);

  const double room = budget - 2 * elasticity;
  if (!(room > 0.25)) return {false, 0, 0, 0, 0};
  const double root = (std::sqrt(2 * budget / elasticity - 1) - 1) / 2;  // sqrt(n / s), from 2 r² + 2 r + 1 = B / c
  const Stage& first = group.stages[0];
  const bool decays = group.stages.size() == 1 && first.profile == Profile::exponential && first.factor == 1;
  return {true, room / (3 * slope), 1 / (root * root), decays ? 3 * slope / room : 0, 4 * error};
}

}  // namespace credal_fast::detail
