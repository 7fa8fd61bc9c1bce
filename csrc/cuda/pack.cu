#include <algorithm>
#include <cmath>

#include "common/guard.hpp"
#include "cuda/matrix.cuh"
#include "cuda/pack.hpp"
#include "cuda/scan.hpp"

namespace credal_fast::cuda {
namespace {

// Below this width, differences take fewer instructions than the expansion and its guard.
constexpr Index kNarrowestExpansion = 12;
// A profile with a cusp at 0 makes the guard reject close pairs, which only wide rows are free of.
constexpr Index kNarrowestCuspExpansion = 64;
constexpr Index kCentreRows = 256;
// Centred values are clamped so that no norm overflows. The guard rejects every pair of a row whose norm comes near the
// clamp, and for other rows a clamped one is so far off that every profile has decayed either way.
constexpr double kLargestCentred = 1e15, kLargestNorm = 1e24;
constexpr float kPaddingNorm = 1e30f;  // keeps padding from looking close to anything

// The guard counts roundings of 2^-24, relative to the sum of the two norms. On the tensor cores there are:
//   24  within an instruction: two steps that each truncate 5 aligned terms and their sum, at 2^-23 apiece
//    4  for the product of the two low parts, which is left out
//    4  for keeping 23 bits of each centred value
// and then one rounded addition per instruction of a chain, and one per chain.
detail::Guard tensor_core_guard(detail::Group group) {
  const Index width = group.width();
  const Index roundings = 32 + ceil_div(std::min<Index>(width, kChain), kMmaDepth) + ceil_div(width, kChain);
  group.multipliers.resize(roundings);  // a row whose one plain chain rounds as often
  return detail::make_guard(group, false, roundings);
}

struct Centre {
  Matrix x;
  DevicePlan plan;
  double* centre;
};

// The mean of evenly spaced rows. Any centre is correct; a good one keeps the guard from rejecting tiles.
__global__ void __launch_bounds__(kThreads) find_centre(Centre task) {
  const Index k = thread_in_grid(), count = smaller(task.x.rows, Index{kCentreRows}), step = task.x.rows / count;
  if (k >= task.plan.width) return;
  double sum = 0;
  for (Index i = 0; i < count; ++i) sum += task.x.get<double>(i * step, task.plan.columns[k]);
  task.centre[k] = sum / static_cast<double>(count);
}

struct Pack {
  Rows source;
  DevicePlan plan;
  Index batches, rows, panels;
  int tile, centred_width;
  void* raw;
  float *centred, *norms, *least_safe;
  const double* centre;
  detail::Guard guard;
};

// Rounded to 23 bits, a value is exactly the sum of two TF32 numbers.
CF_DEVICE float to_23_bits(double value) {
  const float nearest = static_cast<float>(value);
  const unsigned bits = __float_as_uint(nearest);
  return bits % 2 == 0 ? nearest : __uint_as_float(fabs(value) > fabsf(nearest) ? bits + 1 : bits - 1);
}

// One thread per packed row.
template <class T>
__global__ void __launch_bounds__(kThreads) pack_panels(Pack pack) {
  const Index slot = thread_in_grid(), panel = slot / pack.tile, batch = panel / pack.panels;
  if (batch >= pack.batches) return;
  const Index position = slot - batch * pack.panels * pack.tile;
  const bool present = position < pack.rows;
  const Index row = present ? pack.source[batch * pack.rows + position] : 0;
  const Matrix& x = pack.source.matrix;
  const DevicePlan& plan = pack.plan;

  T* raw = static_cast<T*>(pack.raw) + panel * plan.width * pack.tile + slot % pack.tile;
#pragma unroll 4
  for (Index k = 0; k < plan.width; ++k) raw[k * pack.tile] = present ? x.get<T>(row, plan.columns[k]) : 0;
  if (pack.centred == nullptr) return;

  float* centred = pack.centred + panel * pack.centred_width * pack.tile + slot % pack.tile;
  double norm = 0;
  for (Index k = 0; k < pack.centred_width; ++k) {
    float value = 0;
    if (present && k < plan.width) {
      const double scaled = (raw[k * pack.tile] - pack.centre[k]) * plan.multipliers[k];
      value = to_23_bits(fmax(-kLargestCentred, fmin(scaled, kLargestCentred)));
    }
    centred[k * pack.tile] = value;
    norm += static_cast<double>(value) * value;
  }
  pack.norms[slot] = present ? static_cast<float>(norm) : kPaddingNorm;
  pack.least_safe[slot] = norm <= pack.guard.safe_norm ? -INFINITY
                          : norm < kLargestNorm        ? static_cast<float>(pack.guard.least_safe(norm))
                                                       : INFINITY;
}

Panels pack_sample(Run& run, const Prepared& plan, const Sample& sample, Pack task) {
  task.source = {Matrix::of(sample.view), sample.order};
  task.batches = sample.batches;
  task.rows = sample.rows;
  task.panels = ceil_div(sample.rows, task.tile);
  const Index slots = task.batches * task.panels * task.tile;
  task.raw = run.allocate<char>(slots * plan.device.width * (plan.float64 ? 8 : 4));
  if (task.centre != nullptr) {
    task.centred = run.allocate<float>(slots * task.centred_width);
    task.norms = run.allocate<float>(2 * slots);
    task.least_safe = task.norms + slots;
  }
  run.launch(plan.float64 ? pack_panels<double> : pack_panels<float>, ceil_div(slots, kThreads), task);
  return {task.raw, task.centred, task.norms, task.least_safe, task.rows, task.panels};
}

}  // namespace

Operands pack(Run& run, const Prepared& plan, const Sample& x, const Sample* y, int tile, bool may_expand) {
  Pack task{};
  task.plan = plan.device;
  task.tile = tile;
  const detail::Group& group = plan.host.groups[0];
  if (may_expand && run.options().tensor_cores && group.metric == Metric::squared_l2 &&
      group.width() >= kNarrowestExpansion) {
    task.guard = tensor_core_guard(group);
    const bool pays = task.guard.safe_norm > 0 || group.width() >= kNarrowestCuspExpansion;
    if (task.guard.usable && pays && has_tensor_cores()) {
      double* centre = run.allocate<double>(group.width());
      run.launch(find_centre, ceil_div(group.width(), kThreads), Centre{Matrix::of(x.view), plan.device, centre});
      task.centre = centre;
      task.centred_width = static_cast<int>(ceil_div(group.width(), kMmaDepth) * kMmaDepth);
    }
  }
  const Panels x_panels = pack_sample(run, plan, x, task);
  return {x_panels, y ? pack_sample(run, plan, *y, task) : x_panels, x.batches, task.centred_width, y == nullptr};
}

}  // namespace credal_fast::cuda
