#include "cpu/sums.hpp"

namespace credal_fast {
namespace detail {
namespace {

// A partial result holds the sum of squares, the task's row sums and its column sums.
template <class T>
class Moments final : public Reduction<T> {
 public:
  explicit Moments(std::vector<double> diagonal) : row_sums_(std::move(diagonal)) {
    for (double value : row_sums_) squares_.add(value * value);
  }

  Index partial_size() const override { return 1 + kTileRows + kTaskColumns; }

  void add(TileMaker<T>& maker, const Place& place, const Task& task, double* partial) override {
    const TileKernels<T>& kernels = maker.kernels();
    const T* tile = maker.values(place);
    partial[0] += kernels.sum_of_squares(tile, place.rows, place.columns);
    kernels.row_dots(tile, place.rows, place.columns, nullptr, partial + 1);
    kernels.column_dots(tile, place.rows, place.columns, nullptr,
                        partial + 1 + kTileRows + (place.column - task.column));
  }

  void commit(const Task& task, const double* partial) override {
    squares_.add(2 * partial[0]);
    for (int i = 0; i < task.rows; ++i) row_sums_[task.row + i] += partial[1 + i];
    for (int j = 0; j < task.columns; ++j) row_sums_[task.column + j] += partial[1 + kTileRows + j];
  }

  SelfMoments take() { return {std::move(row_sums_), checked_finite(squares_.value())}; }

 private:
  std::vector<double> row_sums_;
  Total squares_;
};

}  // namespace
}  // namespace detail

using namespace detail;

double cross_sum(MatrixView x, MatrixView y, const Kernel& kernel, Span<double> x_weights, Span<double> y_weights,
                 const Options& options) {
  check_samples(x, y, options);
  check_weights(x_weights, "x_weights", x.rows());
  check_weights(y_weights, "y_weights", y.rows());
  return with_engine(kernel, x, y, options, [&](const auto& engine) {
    Run run(options, pair_count(x, y, Pairs::all));
    Walker walker(engine, run);
    return walk_cross_sum(walker, x, Rows(y), x_weights, y_weights);
  });
}

SelfSums self_sums(MatrixView x, const Kernel& kernel, Span<double> weights, const Options& options) {
  check_sample(x, "x", options);
  check_weights(weights, "weights", x.rows());
  return with_engine(kernel, x, x, options, [&](const auto& engine) {
    Run run(options, pair_count(x, x, Pairs::above_diagonal));
    Walker walker(engine, run);
    return walk_self_sums(walker, x, Rows(x), weights);
  });
}

SelfMoments self_moments(MatrixView x, const Kernel& kernel, const Options& options) {
  check_sample(x, "x", options);
  return with_engine(kernel, x, x, options, [&](const auto& engine) {
    using T = typename std::decay_t<decltype(engine)>::Scalar;
    Moments<T> moments(diagonal_values(engine, x));
    Run run(options, pair_count(x, x, Pairs::above_diagonal));
    Walker(engine, run).walk(x, x, Pairs::above_diagonal, moments);
    return moments.take();
  });
}

}  // namespace credal_fast
