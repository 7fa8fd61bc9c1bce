// The reduction that stores.
#include "credal_fast/gram.hpp"

#include <limits>

#include "common/checks.hpp"
#include "cpu/walk.hpp"

namespace credal_fast {
namespace detail {
namespace {

template <class Out, class T>
bool fits(T value) {
  return std::abs(value) <= std::numeric_limits<Out>::max();
}

template <class T, class Out>
class Store final : public Reduction<T> {
 public:
  Store(Out* data, const MutableMatrixView& out, Pairs pairs, bool bounded)
      : data_(data), down_(out.row_stride()), across_(out.col_stride()), pairs_(pairs), bounded_(bounded) {}

  Index partial_size() const override { return 0; }
  void commit(const Task&, const double*) override {}

  void add(TileMaker<T>& maker, const Place& place, const Task&, double*) override {
    const T* tile = maker.values(place);
    for (int i = 0; i < place.rows; ++i) {
      const int first = std::max(0, i + place.diagonal + 1);
      if (first >= place.columns) break;
      const T* from = tile + i * kStride + first;
      if (!bounded_ && !std::all_of(from, from + place.columns - first, fits<Out, T>)) throw_overflow();
      copy(from, 1, place.columns - first, at(place.row + i, place.column + first));
    }
    for (int j = 0; pairs_ == Pairs::above_diagonal && j < place.columns; ++j) {
      copy(tile + j, kStride, std::min(place.rows, j - place.diagonal), at(place.column + j, place.row));
    }
  }

  void set_diagonal(const std::vector<double>& values) {
    for (Index i = 0; i < static_cast<Index>(values.size()); ++i) {
      if (!fits<Out>(values[i])) throw_overflow();
      *at(i, i) = static_cast<Out>(values[i]);
    }
  }

 private:
  Out* at(Index row, Index column) const { return data_ + row * down_ + column * across_; }

  CF_INLINE void copy(const T* __restrict from, int stride, int count, Out* __restrict to) const {
    if (across_ == 1) {
      for (int n = 0; n < count; ++n) to[n] = static_cast<Out>(from[n * stride]);
    } else {
      for (int n = 0; n < count; ++n) to[n * across_] = static_cast<Out>(from[n * stride]);
    }
  }

  Out* data_;
  Index down_, across_;
  Pairs pairs_;
  bool bounded_;
};

void store_gram(MatrixView x, MatrixView y, Pairs pairs, const Kernel& kernel, MutableMatrixView out,
                const Options& options) {
  require_shape(out, "out", x.rows(), y.rows());
  with_engine(kernel, x, y, options, [&](const auto& engine) {
    using T = typename std::decay_t<decltype(engine)>::Scalar;
    visit_data(out, [&](auto* data) {
      Store<T, std::decay_t<decltype(*data)>> store(data, out, pairs, engine.bounded);
      Run run(options, pair_count(x, y, pairs));
      Walker<T>(engine, run).walk(x, y, pairs, store);
      if (pairs == Pairs::above_diagonal) store.set_diagonal(diagonal_values(engine, x));
    });
  });
}

template <class T>
void visit_blocks(MatrixView x, MatrixView y, const Kernel& kernel, Index size,
                  const std::function<void(Index, Index, MatrixView)>& visit, const Options& options) {
  Buffer<T> block;
  block.reserve(std::min(size, x.rows()) * std::min(size, y.rows()));
  const double total = pair_count(x, y, Pairs::all);
  double done = 0;
  for (Index top = 0, rows = 0; top < x.rows(); top += rows) {
    rows = std::min(size, x.rows() - top);
    for (Index left = 0, columns = 0; left < y.rows(); left += columns) {
      columns = std::min(size, y.rows() - left);
      const double from = done / total;
      done += static_cast<double>(rows * columns);
      store_gram(x.row_range(top, rows), y.row_range(left, columns), Pairs::all, kernel, {block.data(), rows, columns},
                 step_options(options, from, done / total));
      visit(top, left, {block.data(), rows, columns});
      if (options.progress) options.progress(done / total);
    }
  }
}

}  // namespace
}  // namespace detail

using namespace detail;

void gram(MatrixView x, MatrixView y, const Kernel& kernel, MutableMatrixView out, const Options& options) {
  check_samples(x, y, options);
  store_gram(x, y, Pairs::all, kernel, out, options);
}

void gram(MatrixView x, const Kernel& kernel, MutableMatrixView out, const Options& options) {
  check_sample(x, "x", options);
  store_gram(x, x, Pairs::above_diagonal, kernel, out, options);
}

void gram_blocks(MatrixView x, MatrixView y, const Kernel& kernel, Index block_size,
                 const std::function<void(Index, Index, MatrixView)>& visit, const Options& options) {
  check_samples(x, y, options);
  require(block_size >= 1, "block_size must be at least 1, got ", block_size);
  require(static_cast<bool>(visit), "visit is empty");
  (wants_float64(x, y, options) ? visit_blocks<double> : visit_blocks<float>)(x, y, kernel, block_size, visit, options);
}

}  // namespace credal_fast
