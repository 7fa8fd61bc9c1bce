// The reduction to weighted sums, with the diagonal apart.
#include "cuda/fold.hpp"
#include "cuda/primitives.hpp"
#include "cuda/walk.cuh"

namespace credal_fast::cuda {
namespace {

template <class S>
class Sum {
  using T = typename S::T;
  static constexpr int R = S::R, kWarps = kThreads / kWarp;

 public:
  struct Arguments {
    const double *x_weights, *y_weights;
    double* partials;  // [slot][off the diagonal, on it]
  };
  static constexpr bool kTakesMetric = false;
  static constexpr std::size_t kSharedBytes = 2 * kWarps * sizeof(double);

  CF_DEVICE Sum(const Arguments&, const Strip&) {}

  CF_DEVICE void add(const Arguments& arguments, const Strip& strip, const Tile& tile, typename S::Values& values) {
    if (tile.diagonal) {
      CF_UNROLL
      for (int i = 0; i < R; ++i) {
        T own = 0;
        CF_UNROLL
        for (int j = 0; j < R; ++j) {
          if (S::row(i) == S::column(j)) own = values[i * R + j], values[i * R + j] = 0;
        }
        const double w = weight(arguments.x_weights, strip.first_row, S::row(i), strip.rows);
        diagonal_ += w * (w * own);
      }
    }
    double sum = 0;
    if (arguments.x_weights == nullptr && arguments.y_weights == nullptr) {
      // Conversions to float64 are as scarce as exponentials, so a short, balanced sum comes first.
      CF_UNROLL
      for (int i = 0; i < R; ++i) sum += balanced_sum<R>(values + i * R);
    } else {
      double y_weights[R];
      CF_UNROLL
      for (int j = 0; j < R; ++j)
        y_weights[j] = weight(arguments.y_weights, tile.first_column, S::column(j), tile.columns);
      CF_UNROLL
      for (int i = 0; i < R; ++i) {
        double row_sum = 0;
        CF_UNROLL
        for (int j = 0; j < R; ++j) row_sum += y_weights[j] * values[i * R + j];
        sum += weight(arguments.x_weights, strip.first_row, S::row(i), strip.rows) * row_sum;
      }
    }
    off_diagonal_ += tile.mirrored ? 2 * sum : sum;
  }

  CF_DEVICE void finish(const Arguments& arguments, const Strip& strip) {
    double* per_warp = reduction_memory<S, double>();
    const double off_diagonal = sum_over_lanes(off_diagonal_, kWarp), diagonal = sum_over_lanes(diagonal_, kWarp);
    if (threadIdx.x % kWarp == 0) {
      per_warp[threadIdx.x / kWarp] = off_diagonal;
      per_warp[kWarps + threadIdx.x / kWarp] = diagonal;
    }
    __syncthreads();
    if (threadIdx.x < 2) {
      arguments.partials[2 * strip.slot + threadIdx.x] = balanced_sum<kWarps>(per_warp + threadIdx.x * kWarps);
    }
  }

 private:
  static CF_DEVICE double weight(const double* weights, Index first, int offset, int count) {
    return offset >= count ? 0 : weights == nullptr ? 1 : weights[first + offset];
  }

  template <int Count, class U>
  static CF_DEVICE U balanced_sum(const U* values) {
    if constexpr (Count == 1) {
      return values[0];
    } else {
      return balanced_sum<Count / 2>(values) + balanced_sum<Count / 2>(values + Count / 2);
    }
  }

  double off_diagonal_ = 0, diagonal_ = 0;
};

}  // namespace

void sum_batches(Run& run, const Prepared& plan, const Sample& x, const Sample* y, const double* x_weights,
                 const double* y_weights, const MutableMatrixView& out) {
  with_panels(run, plan, x, y, [&](auto shape, const Operands& operands) {
    using S = decltype(shape);
    const Schedule schedule = Schedule::of(operands, S::kTile, plan.device.width, 2 * sizeof(double));
    double* partials = run.allocate<double>(2 * schedule.strips_per_launch());
    double* per_line = run.allocate<double>(2 * schedule.lines);
    walk<S, Sum<S>>(
        run, plan, operands, schedule, {x_weights, y ? y_weights : x_weights, partials}, [&](Index first, Index lines) {
          fold(run, {partials, lines, schedule.strips_per_line, 1, 2}, {per_line, schedule.lines, 2}, first);
        });
    fold(run, {per_line, operands.batches, operands.x.count, 1, 2}, out, 0);
  });
}

SelfSums sum_pairs(Run& run, const Prepared& plan, const MatrixView& x, const MatrixView* y, const double* x_weights,
                   const double* y_weights) {
  const Sample columns = Sample::whole(y ? *y : x);
  double* out = run.allocate<double>(2);
  sum_batches(run, plan, Sample::whole(x), y ? &columns : nullptr, x_weights, y_weights, {out, 1, 2});
  const std::vector<double> sums = run.download(out, 2);
  return {sums[0], sums[1]};
}

}  // namespace credal_fast::cuda
