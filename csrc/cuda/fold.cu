#include "cuda/fold.hpp"
#include "cuda/matrix.cuh"

namespace credal_fast::cuda {
namespace {

struct Fold {
  Partials partials;
  Matrix out;
  Index first_row;
  int* overflow;
};

__global__ void __launch_bounds__(kThreads) fold_partials(Fold task) {
  const Partials& partials = task.partials;
  const Index size = partials.rows * partials.cols, group = thread_in_grid() / size, entry = thread_in_grid() % size;
  const Index row = task.first_row + group * partials.rows + entry % partials.rows, column = entry / partials.rows;
  if (group >= partials.groups || row >= task.out.rows || column >= task.out.cols) return;
  const double* values = partials.values + group * partials.count * size + entry;
  double sum = 0;
#pragma unroll 8
  for (Index i = 0; i < partials.count; ++i) sum += values[i * size];
  task.out.set(row, column, sum);
  if (!task.out.can_hold(sum)) *task.overflow = 1;
}

}  // namespace

void fold(Run& run, const Partials& partials, const MutableMatrixView& out, Index first_row) {
  run.launch(fold_partials, ceil_div(partials.groups * partials.rows * partials.cols, kThreads),
             Fold{partials, Matrix::of(out), first_row, run.overflow_flag()});
}

}  // namespace credal_fast::cuda
