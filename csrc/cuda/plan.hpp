// A plan from csrc/common, laid out in device memory.
#pragma once

#include <initializer_list>

#include "common/plan.hpp"
#include "cuda/run.hpp"

namespace credal_fast::cuda {

using detail::Metric;
using detail::Stage;

struct DeviceGroup {
  Metric metric;
  int first_feature, width;
  int first_stage, stages;
  bool has_all_columns, has_bandwidth;
  double common_factor;  // if not 0, s is this times the sum over unscaled features
};

// The features of all groups are numbered through.
struct DevicePlan {
  const DeviceGroup* groups;
  const Stage* stages;
  const Index* terms;  // for each stage, its place among the kernel's terms
  const Index* columns;
  const double* multipliers;
  const float* float_multipliers;
  DeviceGroup first_group;  // a copy that costs a kernel no load
  int group_count, width;
  bool is_plain_gaussian;
};

struct Prepared {
  detail::Plan host;
  DevicePlan device;
  bool float64;
};

Prepared prepare(Run& run, detail::Plan plan, bool float64);

// Chooses the precision too. The samples have equal widths.
Prepared prepare(Run& run, const Kernel& kernel, std::initializer_list<MatrixView> samples);

}  // namespace credal_fast::cuda
