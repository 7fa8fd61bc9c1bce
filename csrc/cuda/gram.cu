// The reduction that stores its tiles.
#include "cuda/primitives.hpp"
#include "cuda/walk.cuh"

namespace credal_fast::cuda {
namespace {

template <class S>
class Store {
  using T = typename S::T;
  static constexpr int R = S::R, kRun = Vector<T>::kSize;

 public:
  struct Arguments {
    Matrix out;
    int* overflow;  // null if the kernel is bounded
  };
  static constexpr bool kTakesMetric = false;
  static constexpr std::size_t kSharedBytes = 0;

  CF_DEVICE Store(const Arguments&, const Strip&) {}

  CF_DEVICE void add(const Arguments& arguments, const Strip& strip, const Tile& tile,
                     const typename S::Values& values) {
    const Matrix& out = arguments.out;
    if (arguments.overflow != nullptr) {
      bool fits = true;
      CF_UNROLL
      for (int i = 0; i < R * R; ++i) fits &= out.can_hold(values[i]);
      if (!fits) *arguments.overflow = 1;
    }
    if (out.has_vectors_of<T>() && strip.rows == S::kTile && tile.columns == S::kTile && !tile.diagonal) {
      store_vectors(out, strip, tile, values);
    } else {
      store_singly(out, strip, tile, values);
    }
  }

  CF_DEVICE void finish(const Arguments&, const Strip&) {}

 private:
  static CF_DEVICE void store_vectors(const Matrix& out, const Strip& strip, const Tile& tile,
                                      const typename S::Values& values) {
    CF_UNROLL
    for (int i = 0; i < R * R; i += kRun) {
      const int line = i / R, first = i % R;
      Vector<T> across, down;
      CF_UNROLL
      for (int k = 0; k < kRun; ++k) {
        across.values[k] = values[line * R + first + k];
        down.values[k] = values[(first + k) * R + line];
      }
      *reinterpret_cast<Vector<T>*>(out.row<T>(strip.first_row + S::row(line)) + tile.first_column + S::column(first)) =
          across;
      if (tile.mirrored) {
        *reinterpret_cast<Vector<T>*>(out.row<T>(tile.first_column + S::column(line)) + strip.first_row +
                                      S::row(first)) = down;
      }
    }
  }

  // The loop over rows stays rolled, to keep the code small, so the registers move up a row each time round.
  static CF_DEVICE void store_singly(const Matrix& out, const Strip& strip, const Tile& tile,
                                     const typename S::Values& values) {
    typename S::Values rest;
    CF_UNROLL
    for (int i = 0; i < R * R; ++i) rest[i] = values[i];
#pragma unroll 1
    for (int i = 0; i < R; ++i) {
      CF_UNROLL
      for (int j = 0; j < R; ++j) {
        const int row = S::row(i), column = S::column(j);
        if (row < strip.rows && column < tile.columns && !(tile.diagonal && column < row)) {
          out.set(strip.first_row + row, tile.first_column + column, rest[j]);
          if (tile.mirrored || tile.diagonal) out.set(tile.first_column + column, strip.first_row + row, rest[j]);
        }
      }
      CF_UNROLL
      for (int k = 0; k < R * R - R; ++k) rest[k] = rest[k + R];
    }
  }
};

}  // namespace

void store_gram(Run& run, const Prepared& plan, const MatrixView& x, const MatrixView* y,
                const MutableMatrixView& out) {
  const Sample columns = Sample::whole(y ? *y : x);
  int* overflow = plan.host.bounded ? nullptr : run.overflow_flag();
  with_packed(run, plan, Sample::whole(x), y ? &columns : nullptr, [&](auto shape, const Operands& operands) {
    using S = decltype(shape);
    const Schedule schedule = Schedule::of(operands, S::kTile, plan.device.width, 0);
    walk<S, Store<S>>(run, plan, operands, schedule, {Matrix::of(out), overflow}, [](Index, Index) {});
  });
}

}  // namespace credal_fast::cuda
