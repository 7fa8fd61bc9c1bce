#include "common/plan.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/checks.hpp"

namespace credal_fast::detail {
namespace {

using Family = Kernel::Family;
using Term = Kernel::Term;

// Bandwidths further apart get a pass each, so that no s overflows while a wide stage still cares about it.
constexpr double kWidestSigmaRatio = 1e4;
// With multipliers within this factor of 1, a squared difference leaves the range only where no profile cares.
constexpr double kMultiplierRange = 1e9;
// A heavy tail still tells distances apart at this many bandwidths, beyond which their squares overflow float64.
constexpr double kFurthestHeavyTail = 1e135;
// Wider rows have so many partial sums that float32 no longer bounds the expansion's error usefully.
constexpr Index kWidestFloat32Row = 8192;

Metric metric_of(Family family) {
  if (family == Family::polynomial) return Metric::dot;
  return family == Family::laplacian ? Metric::l1 : Metric::squared_l2;
}

bool has_bandwidth(const Term& term) { return term.family != Family::energy && term.family != Family::polynomial; }

// With a smaller alpha the kernel is 1 at any distance.
bool has_heavy_tail(const Term& term) {
  return term.family == Family::rational_quadratic && term.shape < 0.05 && term.shape > 1e-16;
}

bool can_share_pass(const Term& first, const Term& term) {
  return metric_of(first.family) == metric_of(term.family) && has_bandwidth(first) == has_bandwidth(term) &&
         first.columns == term.columns && first.scale == term.scale &&
         (!has_bandwidth(term) || std::max(term.sigma / first.sigma, first.sigma / term.sigma) <= kWidestSigmaRatio);
}

// A power of two near the widest scaled column, so that scaling by it is exact.
double unit_from_data(const Term& term, const Group& group, Index count, const std::vector<double>& half_ranges) {
  double widest = 0;
  for (Index k = 0; k < count; ++k) {
    widest = std::max(widest, half_ranges[group.column(k)] / (term.scale.empty() ? 1 : term.scale[k]));
  }
  if (widest > 1e300) throw std::overflow_error("the distances overflow float64; rescale the data");
  return widest > 0 ? std::ldexp(1.0, std::max(std::ilogb(widest), -1000)) : 1;
}

// The length at which the group's s is 1. It makes the factor of a leading exponential stage exactly 1.
double unit_from_bandwidth(const Term& first) {
  return first.sigma * (first.family == Family::laplacian ? 1 / kLog2E : std::sqrt(2 / kLog2E));
}

Stage make_stage(const Term& term, const Term& first, double unit) {
  const double ratio = first.sigma / term.sigma;
  const double half_square = ratio * ratio / kLog2E;  // d² / (2 sigma²) per unit of s
  switch (term.family) {
    case Family::laplacian:
      return {Profile::exponential, term.weight, ratio, 0, 0};
    case Family::matern: {
      const Profile profile = term.shape == 0.5   ? Profile::matern12
                              : term.shape == 1.5 ? Profile::matern32
                                                  : Profile::matern52;
      return {profile, term.weight, 4 * term.shape * half_square, 0, 0};
    }
    case Family::energy:
      return {Profile::root, -term.weight * unit, 1, 0, 0};
    case Family::polynomial:
      return {Profile::power, term.weight, term.gamma, term.shape, term.coef0};
    case Family::rational_quadratic:
      // Outside these limits the kernel is the constant 1, or the Gaussian, to the last bit.
      if (const double alpha = std::max(term.shape, 1e-100); alpha < 1e17) {
        return {alpha == 1 ? Profile::cauchy : Profile::rational_quadratic, term.weight, half_square / alpha, alpha, 0};
      }
      [[fallthrough]];
    case Family::gaussian:
      break;
  }
  return {Profile::exponential, term.weight, ratio * ratio, 0, 0};
}

bool within(double value, double range) { return std::abs(value) <= range && std::abs(value) >= 1 / range; }

bool fits_float32(const Group& group) {
  // Dot products cannot be centred, so an offset would cancel in them and again in MMD².
  if (group.metric == Metric::dot || group.width() > kWidestFloat32Row) return false;
  for (const Stage& stage : group.stages) {
    if (!within(stage.weight, 1e12)) return false;
    // A small alpha still tells distances apart where their squares overflow.
    if (stage.profile == Profile::rational_quadratic && (stage.shape < 0.5 || stage.shape > 1e9)) return false;
  }
  return std::all_of(group.multipliers.begin(), group.multipliers.end(),
                     [](double multiplier) { return within(multiplier, kMultiplierRange); });
}

struct ScalarMath {
  static double exp2(double t) { return std::exp2(t); }
  static double log1p(double z) { return std::log1p(z); }
  static double sqrt(double z) { return std::sqrt(z); }
  static double min(double a, double b) { return std::min(a, b); }
};

}  // namespace

bool Group::has_common_multiplier() const {
  return within(multipliers[0], kMultiplierRange) &&
         std::all_of(multipliers.begin(), multipliers.end(), [&](double m) { return m == multipliers[0]; });
}

bool Plan::is_plain_gaussian() const {
  if (groups.size() != 1 || groups[0].metric != Metric::squared_l2 || groups[0].stages.size() != 1) return false;
  const Stage& stage = groups[0].stages[0];
  return stage.profile == Profile::exponential && stage.factor == 1 && stage.weight == 1;
}

bool plan_depends_on_data(const Kernel& kernel) {
  return std::any_of(kernel.terms().begin(), kernel.terms().end(),
                     [](const Term& term) { return term.family == Family::energy || has_heavy_tail(term); });
}

Plan make_plan(const Kernel& kernel, Index width, const HalfRanges& half_ranges) {
  const std::vector<double> ranges = plan_depends_on_data(kernel) ? half_ranges() : std::vector<double>();
  Plan plan;
  std::vector<const Term*> firsts;
  std::vector<double> units;
  for (const Term& term : kernel.terms()) {
    std::size_t g = 0;
    while (g < firsts.size() && !can_share_pass(*firsts[g], term)) ++g;
    if (g == firsts.size()) {
      const Index count = term.columns.empty() ? width : static_cast<Index>(term.columns.size());
      for (Index column : term.columns) {
        require(column < width, "the kernel uses column ", column, ", but the samples have ", width, " columns");
      }
      require(term.scale.empty() || static_cast<Index>(term.scale.size()) == count, "the kernel's scale has ",
              term.scale.size(), " entries for ", count, " columns");
      Group group{metric_of(term.family), term.columns, {}, {}, {}};
      const double unit = has_bandwidth(term)             ? unit_from_bandwidth(term)
                          : term.family == Family::energy ? unit_from_data(term, group, count, ranges)
                                                          : 1;
      group.multipliers.assign(count, 1 / unit);
      for (std::size_t k = 0; k < term.scale.size(); ++k) {
        group.multipliers[k] = std::min(1 / (unit * term.scale[k]), std::numeric_limits<double>::max());
      }
      plan.groups.push_back(std::move(group));
      firsts.push_back(&term);
      units.push_back(unit);
    }
    if (has_heavy_tail(term)) {
      require(unit_from_data(term, plan.groups[g], plan.groups[g].width(), ranges) / term.sigma <= kFurthestHeavyTail,
              "a rational quadratic kernel with alpha = ", term.shape, " needs rows within ", kFurthestHeavyTail,
              " bandwidths of each other; use a larger sigma or alpha");
    }
    plan.groups[g].stages.push_back(make_stage(term, *firsts[g], units[g]));
    plan.groups[g].terms.push_back(&term - kernel.terms().data());
    plan.bounded &= has_bandwidth(term) && term.weight <= 1e12;
  }
  plan.needs_float64 = !std::all_of(plan.groups.begin(), plan.groups.end(), fits_float32);
  return plan;
}

Plan make_distance_plan(Metric metric, const std::vector<double>& half_ranges) {
  Group group{metric, {}, {}, {{Profile::identity, 1, 1, 0, 0}}, {0}};
  const auto width = static_cast<Index>(half_ranges.size());
  const double unit = unit_from_data(Term(), group, width, half_ranges);
  // Raw differences use the exponent range best when one far outlier sets the unit.
  group.multipliers.assign(width, within(unit, 1e100) ? 1 : 1 / unit);
  return {{std::move(group)}, false, true};
}

double group_value(const Group& group, double s) {
  double value = 0;
  for (const Stage& stage : group.stages) {
    visit_profile(stage.profile, [&](auto tag) {
      value += stage.weight * profile_value<tag.value, ScalarMath>(stage.factor * s, stage.shape, stage.offset);
    });
  }
  return value;
}

}  // namespace credal_fast::detail
