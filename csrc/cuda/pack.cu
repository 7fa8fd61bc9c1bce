#include <algorithm>
#include <cmath>

#include "common/guard.hpp"
#include "cuda/matrix.cuh"
#include "cuda/pack.hpp"
#include "cuda/scan.hpp"

namespace credal_fast::cuda {
namespace {

// Below this width, differences take fewer instructions than the expansion and its guard.
constexpr Index kNarrowestExpansion = 8;
// A profile with a cusp at 0 makes the guard reject close pairs, which only wide rows are free of.
constexpr Index kNarrowestCuspExpansion = 64;
constexpr Index kCentreRows = 256;
constexpr double kLargestHalf = 65504;
constexpr float kPaddingNorm = 1e30f;  // keeps padding from looking close to anything

// The guard counts roundings of 2^-24, relative to the sum of the two norms. On the tensor cores there are:
//   24  within an instruction: two steps that each truncate 9 aligned terms at 2^-24, and their sum at 2^-23
//    4  for the product of the two low parts, which is left out
//    4  for keeping 23 bits of each centred value
// and then one rounded addition per instruction of a chain, and one per chain.
detail::Guard tensor_core_guard(const detail::Group& group) {
  const Index width = group.width();
  const Index roundings = 32 + ceil_div(std::min<Index>(width, kChain), kMmaDepth) + ceil_div(width, kChain);
  // As for a row whose one plain chain rounds as often.
  return detail::make_guard(group, detail::float_error(false, roundings, roundings));
}

// A power of two that brings the narrowest bandwidth to 64 or a little more. Float16 then resolves 2^-31 bandwidths and
// reaches several hundred; a tile with a row beyond that is computed from differences.
double split_scale(const detail::Group& group) {
  double steepest = 0;
  for (const Stage& stage : group.stages) steepest = std::max(steepest, stage.factor * std::max(stage.shape, 1.0));
  return std::exp2(6 + std::ceil(std::log2(steepest) / 2));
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
#pragma unroll 16
  for (Index i = 0; i < count; ++i) sum += task.x.get<double>(i * step, task.plan.columns[k]);
  task.centre[k] = sum / static_cast<double>(count);
}

struct Pack {
  Rows source;
  DevicePlan plan;
  Index batches, rows, tiles;
  int tile, centred_width;
  void* raw;
  float* centred[2];  // laid out as x and as y, where not null
  float *norms, *least_safe;
  const double* centre;
  double scale;
  detail::Guard guard;
};

// Where the features 2 `word` and 2 `word` + 1 of a row lie among 16 of a tile's: 8 lines of high parts, and then 8 of
// low ones. Each 16 bytes hold two words of two rows, in the order in which an instruction wants x, or y, in registers.
CF_DEVICE int split_place(int tile, int row, int word, bool as_y) {
  return (row % 4 / 2 * 4 + word % 4) * tile + row / 4 * 4 + (as_y ? row % 2 * 2 + word / 4 : word / 4 * 2 + row % 2);
}

// One thread per packed row.
template <class T>
__global__ void __launch_bounds__(kThreads) pack_tiles(Pack pack) {
  const Index slot = thread_in_grid(), tile_number = slot / pack.tile, batch = tile_number / pack.tiles;
  if (batch >= pack.batches) return;
  const Index position = slot - batch * pack.tiles * pack.tile;
  const bool present = position < pack.rows;
  const Index row = present ? pack.source[batch * pack.rows + position] : 0;
  const Matrix& x = pack.source.matrix;
  const DevicePlan& plan = pack.plan;

  T* raw = static_cast<T*>(pack.raw) + tile_number * plan.width * pack.tile + slot % pack.tile;
#pragma unroll 4
  for (Index k = 0; k < plan.width; ++k) raw[k * pack.tile] = present ? x.get<T>(row, plan.columns[k]) : 0;
  if (pack.centre == nullptr) return;

  double norm = 0;
  bool in_range = true;
  for (int first = 0; first < pack.centred_width; first += 2) {
    unsigned high = 0, low = 0;
    CF_UNROLL
    for (int i = 0; i < 2; ++i) {
      const Index k = first + i;
      if (!present || k >= plan.width) continue;
      const double value = (raw[k * pack.tile] - pack.centre[k]) * plan.multipliers[k] * pack.scale;
      in_range &= fabs(value) <= kLargestHalf;
      if (!in_range) continue;
      const unsigned upper = ptx::to_half(static_cast<float>(value));
      const unsigned lower = ptx::to_half(static_cast<float>(value - ptx::from_half(upper)));
      const double kept = static_cast<double>(ptx::from_half(upper)) + ptx::from_half(lower);
      high |= upper << 16 * i, low |= lower << 16 * i, norm += kept * kept;
    }
    const Index chunk = (tile_number * pack.centred_width + first / kMmaDepth * kMmaDepth) * pack.tile;
    CF_UNROLL
    for (int as_y = 0; as_y < 2; ++as_y) {
      if (pack.centred[as_y] == nullptr) continue;
      unsigned* to = reinterpret_cast<unsigned*>(pack.centred[as_y]) + chunk +
                     split_place(pack.tile, static_cast<int>(slot % pack.tile), first % kMmaDepth / 2, as_y);
      to[0] = high, to[kMmaDepth / 2 * pack.tile] = low;
    }
  }
  norm /= pack.scale * pack.scale;
  pack.norms[slot] = !present ? kPaddingNorm : in_range ? static_cast<float>(norm) : kOutOfRange;
  double least_safe = norm <= pack.guard.safe_norm ? -INFINITY : pack.guard.least_safe(norm);
  // At a cusp, small distances count in proportion, and float16's finest step must stay below 2^-20 of them.
  if (pack.guard.safe_norm == 0) least_safe = fmax(least_safe, plan.width * 0x1p-8 / (pack.scale * pack.scale));
  pack.least_safe[slot] = in_range ? static_cast<float>(least_safe) : INFINITY;
}

// Fills `x`, `y` or both with the packed sample.
void pack_sample(Run& run, const Prepared& plan, const Sample& sample, Pack task, PackedRows* x, PackedRows* y) {
  task.source = {Matrix::of(sample.view), sample.order};
  task.batches = sample.batches;
  task.rows = sample.rows;
  task.tiles = ceil_div(sample.rows, task.tile);
  const Index slots = task.batches * task.tiles * task.tile;
  task.raw = run.allocate<char>(slots * plan.device.width * (plan.float64 ? 8 : 4));
  if (task.centre != nullptr) {
    if (x) task.centred[0] = run.allocate<float>(slots * task.centred_width);
    if (y) task.centred[1] = run.allocate<float>(slots * task.centred_width);
    task.norms = run.allocate<float>(2 * slots);
    task.least_safe = task.norms + slots;
  }
  run.launch(plan.float64 ? pack_tiles<double> : pack_tiles<float>, ceil_div(slots, kThreads), task);
  if (x) *x = {task.raw, task.centred[0], task.norms, task.least_safe, task.rows, task.tiles};
  if (y) *y = {task.raw, task.centred[1], task.norms, task.least_safe, task.rows, task.tiles};
}

}  // namespace

Operands pack(Run& run, const Prepared& plan, const Sample& x, const Sample* y, int tile, bool may_expand) {
  Pack task{};
  task.plan = plan.device;
  task.tile = tile;
  task.scale = 1;
  const detail::Group& group = plan.host.groups[0];
  if (may_expand && run.options().tensor_cores && group.metric == Metric::squared_l2 &&
      group.width() >= kNarrowestExpansion) {
    task.guard = tensor_core_guard(group);
    const bool pays = task.guard.safe_norm > 0 || group.width() >= kNarrowestCuspExpansion;
    if (task.guard.usable && pays && has_tensor_cores()) {
      double* centre = run.allocate<double>(group.width());
      run.launch(find_centre, ceil_div(group.width(), kThreads), Centre{Matrix::of(x.view), plan.device, centre});
      task.centre = centre;
      task.scale = split_scale(group);
      task.centred_width = static_cast<int>(ceil_div(group.width(), kMmaDepth) * kMmaDepth);
    }
  }
  Operands operands{{},          {}, x.batches, task.centred_width, static_cast<float>(-2 / (task.scale * task.scale)),
                    y == nullptr};
  pack_sample(run, plan, x, task, &operands.x, y ? nullptr : &operands.y);
  if (y) pack_sample(run, plan, *y, task, nullptr, &operands.y);
  return operands;
}

}  // namespace credal_fast::cuda
