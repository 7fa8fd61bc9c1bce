#include "cuda/rows.hpp"

#include <algorithm>

#include "cuda/matrix.cuh"

namespace credal_fast::cuda {
namespace {

constexpr Index kMostSummaryBlocks = 512;

struct Order {
  detail::Shuffle shuffle;
  Index first, count;
  Index* out;
};

__global__ void __launch_bounds__(kThreads) shuffle_rows(const Order task) {
  if (thread_in_grid() < task.count) task.out[thread_in_grid()] = task.shuffle[task.first + thread_in_grid()];
}

struct Pool {
  Matrix x, y, out;
  const Index* order;
};

__global__ void __launch_bounds__(kThreads) gather_rows(Pool task) {
  const Index row = thread_in_grid() / task.out.cols, column = thread_in_grid() % task.out.cols;
  if (row >= task.out.rows) return;
  const Index from = task.order[row];
  task.out.set(row, column,
               from < task.x.rows ? task.x.get<double>(from, column) : task.y.get<double>(from - task.x.rows, column));
}

struct Summary {
  const double* terms;
  Index count, threads;
  TermSummary* out;  // one for each warp, whose `mean` is its share of the whole
};

__global__ void __launch_bounds__(kThreads) summarise_terms(Summary task) {
  const double share = 1 / static_cast<double>(task.count);
  double mean = 0, largest = 0;
#pragma unroll 4
  for (Index i = thread_in_grid(); i < task.count; i += task.threads) {
    mean += task.terms[i] * share;
    largest = fmax(largest, fabs(task.terms[i]));
  }
  mean = sum_over_lanes(mean, kWarp);
  for (int bit = kWarp / 2; bit > 0; bit /= 2) largest = fmax(largest, __shfl_xor_sync(kAllLanes, largest, bit));
  if (threadIdx.x % kWarp == 0) task.out[thread_in_grid() / kWarp] = {mean, largest};
}

}  // namespace

const Index* shuffled_order(Run& run, const detail::Shuffle& shuffle, Index first, Index count) {
  Index* order = run.allocate<Index>(count);
  run.launch(shuffle_rows, ceil_div(count, kThreads), Order{shuffle, first, count, order});
  return order;
}

MatrixView pool_rows(Run& run, const MatrixView& x, const MatrixView& y, const std::vector<Index>& order) {
  const Index rows = x.rows() + y.rows(), values = rows * x.cols();
  const bool narrow = x.type() == ScalarType::float32 && y.type() == ScalarType::float32;
  void* pooled = run.allocate<char>(values * (narrow ? 4 : 8));
  const MatrixView view(pooled, narrow ? ScalarType::float32 : ScalarType::float64, rows, x.cols(), x.cols(), 1);
  run.launch(gather_rows, ceil_div(values, kThreads),
             Pool{Matrix::of(x), Matrix::of(y), Matrix::of(view), run.upload(order.data(), rows)});
  return view;
}

TermSummary summarise(Run& run, const double* terms, Index count) {
  const Index blocks = std::min(kMostSummaryBlocks, ceil_div(count, kThreads)), warps = blocks * kThreads / kWarp;
  auto* parts = run.allocate<TermSummary>(warps);
  run.launch(summarise_terms, blocks, Summary{terms, count, blocks * kThreads, parts});
  TermSummary total{};
  for (const TermSummary& part : run.download(parts, warps)) {
    total = {total.mean + part.mean, std::max(total.largest, part.largest)};
  }
  return total;
}

}  // namespace credal_fast::cuda
