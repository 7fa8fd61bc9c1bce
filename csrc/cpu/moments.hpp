// The reduction of a triangle to the row sums and the sum of squares of its symmetric matrix.
#pragma once

#include "cpu/scaled.hpp"
#include "cpu/walk.hpp"
#include "credal_fast/sums.hpp"

namespace credal_fast::detail {

// A partial result holds the sum of squares, the task's row sums and its column sums.
template <class T>
class Moments final : public Reduction<T> {
 public:
  explicit Moments(std::vector<double> diagonal) : row_sums_(std::move(diagonal)) {
    for (double value : row_sums_) squares_.add(value * value);
  }

  static constexpr Index kPartialSize = 1 + kTileRows + kTaskColumns;
  Index partial_size() const override { return kPartialSize; }

  void add(TileMaker<T>& maker, const Place& place, const Task& task, double* partial) override {
    add(maker.kernels(), maker.values(place), place, task, partial);
  }

  static void add(const TileKernels<T>& kernels, const T* tile, const Place& place, const Task& task, double* partial) {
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

}  // namespace credal_fast::detail
