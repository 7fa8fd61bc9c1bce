// The sums of the block estimator. Blocks are batches of the tile engine, unless they would leave a tile mostly empty.
#include <algorithm>

#include "cuda/primitives.hpp"
#include "cuda/stages.cuh"

namespace credal_fast::cuda {
namespace {

constexpr Index kSmallestTiledBlock = 32;

struct SmallBlocks {
  DevicePlan plan;
  Rows x, y;
  Index blocks;
  int size;
  double* out;
  int* overflow;
};

CF_DEVICE double kernel_value(const DevicePlan& plan, const Matrix x, Index i, const Matrix y, Index j) {
  double value[1] = {};
  for (int index = 0; index < plan.group_count; ++index) {
    const DeviceGroup group = plan.groups[index];
    double s[1] = {};
    visit_metric_in<double>(group.metric, [&](auto metric) {
      for (int k = group.first_feature; k < group.first_feature + group.width; ++k) {
        s[0] = detail::metric_step<decltype(metric)::value, DeviceMath>(
            s[0], x.get<double>(i, plan.columns[k]), y.get<double>(j, plan.columns[k]), plan.multipliers[k]);
      }
    });
    add_stages(plan, group, s, value);
  }
  return value[0];
}

// One warp for each of the three Gram matrices of a pair of blocks: within x, within y, and between them.
__global__ void __launch_bounds__(kThreads) sum_small_blocks(const SmallBlocks task) {
  const Index block = thread_in_grid() / kWarp / 3, first = block * task.size;
  const int part = static_cast<int>(thread_in_grid() / kWarp % 3);
  if (block >= task.blocks) return;
  Rows a = task.x, b = task.y;
  if (part == 0) b = a;
  if (part == 1) a = b;
  double sum = 0, diagonal = 0;
  for (int pair = threadIdx.x % kWarp; pair < task.size * task.size; pair += kWarp) {
    const int i = pair / task.size, j = pair % task.size;
    const double value = kernel_value(task.plan, a.matrix, a[first + i], b.matrix, b[first + j]);
    if (part < 2 && i == j) {
      diagonal += value;
    } else {
      sum += value;
    }
  }
  sum = sum_over_lanes(sum, kWarp);
  diagonal = sum_over_lanes(diagonal, kWarp);
  if (threadIdx.x % kWarp == 0) {
    task.out[5 * block + 2 * part] = sum;
    if (part < 2) task.out[5 * block + 2 * part + 1] = diagonal;
    if (!(fabs(sum) <= DBL_MAX && fabs(diagonal) <= DBL_MAX)) *task.overflow = 1;
  }
}

}  // namespace

void block_sums(Run& run, const Prepared& plan, const Sample& x, const Sample& y, double* out) {
  if (x.rows < kSmallestTiledBlock) {
    run.launch(sum_small_blocks, ceil_div(3 * kWarp * x.batches, kThreads),
               SmallBlocks{plan.device,
                           {Matrix::of(x.view), x.order},
                           {Matrix::of(y.view), y.order},
                           x.batches,
                           static_cast<int>(x.rows),
                           out,
                           run.overflow_flag()});
    return;
  }
  run.begin_step(0.25);
  sum_batches(run, plan, x, nullptr, {out, x.batches, 2, 5, 1});
  run.begin_step(0.25);
  sum_batches(run, plan, y, nullptr, {out + 2, x.batches, 2, 5, 1});
  run.begin_step(0.5);
  sum_batches(run, plan, x, &y, {out + 4, x.batches, 1, 5, 1});
}

}  // namespace credal_fast::cuda
