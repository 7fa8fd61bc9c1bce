// The reduction to products with a matrix, and to the moments of rows. Both multiply and add in float64.
#include "cuda/fold.hpp"
#include "cuda/primitives.hpp"
#include "cuda/walk.cuh"

namespace credal_fast::cuda {
namespace {

constexpr Index kColumnsPerPass = 32;
// Up to this many columns, a pass of the lean shape for each is the quicker way.
constexpr Index kMostLeanColumns = 2;

template <class S>
class Product {
  static constexpr int R = S::R, kOwned = R / 4;

 public:
  struct Arguments {
    Matrix v;  // without data: the moments
    Index first_column;
    int columns;
    double* partials;  // [slot][warp column][column][row]; each entry belongs to one thread
  };
  static constexpr bool kTakesMetric = false;
  static constexpr std::size_t kSharedBytes = 0;

  CF_DEVICE Product(const Arguments& arguments, const Strip& strip) {
    for (int column = 0; column < arguments.columns; ++column) {
      CF_UNROLL
      for (int i = 0; i < kOwned; ++i) owned(arguments, strip, column)[i] = 0;
    }
  }

  CF_DEVICE void add(const Arguments& arguments, const Strip& strip, const Tile& tile,
                     const typename S::Values& values) {
#pragma unroll 1
    for (int column = 0; column < arguments.columns; ++column) {
      double sums[R];
      clear(sums);
      if (arguments.v.data == nullptr && column == 1) {
        CF_UNROLL
        for (int i = 0; i < R * R; ++i) sums[i / R] += static_cast<double>(values[i]) * values[i];
      } else {
        CF_UNROLL
        for (int j = 0; j < R; ++j) {
          double factor = 1;
          if (arguments.v.data != nullptr && S::column(j) < tile.columns) {
            factor =
                arguments.v.template get<double>(tile.first_column + S::column(j), arguments.first_column + column);
          }
          CF_UNROLL
          for (int i = 0; i < R; ++i) sums[i] += factor * values[i * R + j];
        }
      }
      share_row_sums(sums);
      CF_UNROLL
      for (int i = 0; i < kOwned; ++i) owned(arguments, strip, column)[i] += sums[i];
    }
  }

  CF_DEVICE void finish(const Arguments&, const Strip&) {}

 private:
  static CF_DEVICE double* owned(const Arguments& arguments, const Strip& strip, int column) {
    const Index part = strip.slot * kWarpColumns + S::warp_column();
    return arguments.partials + (part * arguments.columns + column) * S::kTile + S::row(S::lane_column() * kOwned);
  }
};

}  // namespace

void multiply(Run& run, const Prepared& plan, const MatrixView& x, const MatrixView& y, const MatrixView* v,
              const MutableMatrixView& out) {
  if (v != nullptr && v->cols() <= kMostLeanColumns && is_lean(plan)) return multiply_lean(run, plan, x, y, *v, out);
  const Sample y_rows = Sample::whole(y);
  with_packed(run, plan, Sample::whole(x), &y_rows, [&](auto shape, const Operands& operands) {
    using S = decltype(shape);
    const Index per_strip = kWarpColumns * std::min(out.cols(), kColumnsPerPass) * S::kTile;
    const Schedule schedule = Schedule::of(operands, S::kTile, plan.device.width, per_strip * sizeof(double));
    double* partials = run.allocate<double>(per_strip * schedule.strips_per_launch());
    for (Index first = 0; first < out.cols(); first += kColumnsPerPass) {
      const Index columns = std::min(kColumnsPerPass, out.cols() - first);
      run.begin_step(static_cast<double>(columns) / static_cast<double>(out.cols()));
      if (first > 0) run.report(0);
      walk<S, Product<S>>(run, plan, operands, schedule,
                          {v ? Matrix::of(*v) : Matrix{}, first, static_cast<int>(columns), partials},
                          [&](Index first_line, Index lines) {
                            fold(run, {partials, lines, schedule.strips_per_line * kWarpColumns, S::kTile, columns},
                                 column_range(out, first, columns), first_line * S::kTile);
                          });
    }
  });
}

}  // namespace credal_fast::cuda
