#include "common/plan.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/checks.hpp"

namespace credal_fast::detail {
namespace {

using Term = Kernel::Term;

// Bandwidths further apart get a pass each, so that no s overflows while a wide stage still cares about it.
constexpr double kWidestSigmaRatio = 1e4;
// With multipliers within this factor of 1, a squared difference leaves the range only where no profile cares.
constexpr double kMultiplierRange = 1e9;
// A heavy tail still tells distances apart at this many bandwidths, beyond which their squares overflow float64.
constexpr double kFurthestHeavyTail = 1e135;

bool has_bandwidth(const Term& term) { return rules_of(term).unit == Unit::bandwidth; }

bool has_heavy_tail(const Term& term) { return rules_of(term).has_heavy_tail && rules_of(term).has_heavy_tail(term); }

bool can_share_pass(const Term& first, const Term& term) {
  return rules_of(first).metric == rules_of(term).metric && rules_of(first).unit == rules_of(term).unit &&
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

// The length at which the group's s is 1. From a bandwidth, it makes the factor of a leading exponential stage
// exactly 1.
double unit_of(const Term& first, const Group& group, Index count, const std::vector<double>& half_ranges) {
  switch (rules_of(first).unit) {
    case Unit::bandwidth:
      return first.sigma * to_length(group.metric, degree_of(group.metric) / kLog2E);
    case Unit::data:
      return unit_from_data(first, group, count, half_ranges);
    case Unit::none:
      return 1;
  }
  __builtin_unreachable();
}

bool within(double value, double range) { return std::abs(value) <= range && std::abs(value) >= 1 / range; }

bool fits_float32(const Group& group) {
  // Dot products cannot be centred, so an offset would cancel in them and again in MMD².
  if (!is_distance(group.metric) || group.width() > kWidestFloat32Row) return false;
  for (const Stage& stage : group.stages) {
    if (!within(stage.weight, 1e12)) return false;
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
                     [](const Term& term) { return rules_of(term).unit == Unit::data || has_heavy_tail(term); });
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
      Group group{rules_of(term).metric, has_bandwidth(term), term.columns, {}, {}, {}};
      const double unit = unit_of(term, group, count, ranges);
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
    const FamilyRules& rules = rules_of(term);
    const Stage stage = rules.stage(term, {units[g], firsts[g]->sigma / term.sigma});
    plan.needs_float64 |= rules.needs_float64 && rules.needs_float64(stage);
    plan.groups[g].stages.push_back(stage);
    plan.groups[g].terms.push_back(&term - kernel.terms().data());
    plan.bounded &= has_bandwidth(term) && term.weight <= 1e12;
  }
  plan.needs_float64 |= !std::all_of(plan.groups.begin(), plan.groups.end(), fits_float32);
  return plan;
}

Metric metric_of(Distance distance) {
  switch (distance) {
    case Distance::euclidean:
      return Metric::squared_l2;
    case Distance::manhattan:
      return Metric::l1;
  }
  refuse("unknown distance ", static_cast<int>(distance));
}

Plan make_distance_plan(Metric metric, const std::vector<double>& half_ranges) {
  Group group{metric, false, {}, {}, {{Profile::identity, 1, 1, 0, 0}}, {0}};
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
      value +=
          stage.weight * Formula<tag.value>::template value<ScalarMath>(stage.factor * s, stage.shape, stage.offset);
    });
  }
  return value;
}

}  // namespace credal_fast::detail
