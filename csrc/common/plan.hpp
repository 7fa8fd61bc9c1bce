// A kernel as an engine sees it: groups of stages, each group sharing one pass of one metric.
#pragma once

#include <functional>
#include <vector>

#include "common/families.hpp"
#include "credal_fast/mmd.hpp"

namespace credal_fast::detail {

// Wider rows have so many partial sums that float32 no longer bounds the expansion's error usefully.
constexpr Index kWidestFloat32Row = 8192;

struct Group {
  Metric metric;
  bool has_bandwidth;
  std::vector<Index> columns;       // empty: all
  std::vector<double> multipliers;  // one per column in use; they bring s to the order of 1
  std::vector<Stage> stages;
  std::vector<Index> terms;  // for each stage, its place among the kernel's terms

  Index width() const { return static_cast<Index>(multipliers.size()); }
  Index column(Index k) const { return columns.empty() ? k : columns[k]; }

  // Whether raw differences may be summed, and the one common multiplier applied to the sum, without leaving the range.
  bool has_common_multiplier() const;
};

struct Plan {
  std::vector<Group> groups;
  bool bounded = true;         // no value can overflow
  bool needs_float64 = false;  // float32 arithmetic could not keep the accuracy promise

  // One group and one stage of the form 2^-s on squared distances, which the engines fuse into the register tile.
  bool is_plain_gaussian() const;
};

// Half of (largest - smallest value) for every column, over the samples of a call.
using HalfRanges = std::function<std::vector<double>()>;

// `half_ranges` is called only for a kernel whose plan depends on the data, such as one with no bandwidth. Throws if
// the kernel does not fit samples of this width.
Plan make_plan(const Kernel& kernel, Index width, const HalfRanges& half_ranges);
bool plan_depends_on_data(const Kernel& kernel);

Metric metric_of(Distance distance);

// The plan whose values are s itself. A distance is to_length(s), over the common multiplier.
Plan make_distance_plan(Metric metric, const std::vector<double>& half_ranges);

// The group's kernel value at s, in scalar float64.
double group_value(const Group& group, double s);

}  // namespace credal_fast::detail
