#include "cpu/basis.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/shuffle.hpp"
#include "cpu/engine.hpp"
#include "cpu/run.hpp"
#include "credal_fast/gram.hpp"

namespace credal_fast::detail {
namespace {

constexpr std::uint64_t kLandmarkStream = 13, kSecondLandmarkStream = 14;
constexpr Index kNeighbours = 16, kPoolPerLandmark = 8, kUsualPool = 4096, kPointsAtOnce = 256, kPanelRows = 128;
constexpr double kLeastNear = 0.1;
// Of the rows' variance in the kernel's space. It keeps the solve from magnifying the rounding of kernel values.
constexpr double kRidge = 1e-6;

std::vector<Index> random_rows(Index rows, Index count, std::uint64_t seed, std::uint64_t stream) {
  std::vector<Index> numbers(std::min(rows, count));
  Shuffle(rows, seed, stream).fill(0, static_cast<Index>(numbers.size()), numbers.data());
  return numbers;
}

double mean_of(const double* values, Index count) {
  return std::accumulate(values, values + count, 0.0) / static_cast<double>(count);
}

// Four running sums, since one would wait for each addition in turn.
double dot(const double* a, const double* b, Index count) {
  double sums[4] = {};
  Index i = 0;
  for (; i + 4 <= count; i += 4) {
    for (int lane = 0; lane < 4; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  for (; i < count; ++i) sums[0] += a[i] * b[i];
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

// C^-1, for the lower triangular C with C C' = matrix.
std::vector<double> small_inverse_cholesky(std::vector<double> matrix, Index size) {
  std::vector<double> inverse(size * size);
  for (Index i = 0; i < size; ++i) {
    double *row = &matrix[i * size], *out = &inverse[i * size];
    for (Index j = 0; j < i; ++j) row[j] = (row[j] - dot(row, &matrix[j * size], j)) / matrix[j * size + j];
    row[i] = std::sqrt(row[i] - dot(row, row, i));
    out[i] = 1 / row[i];
    for (Index j = 0; j < i; ++j) {
      const double factor = row[j] / row[i], *earlier = &inverse[j * size];
      for (Index k = 0; k <= j; ++k) out[k] -= factor * earlier[k];
    }
  }
  return inverse;
}

// The same, a panel of rows at a time, so that the engine does nearly all the arithmetic. With W the inverse so far and
// A the panel's entries left of the diagonal, L = A W' is the factor there, and the new rows are [-D L W, D] for the
// inverse factor D of the diagonal block less L L'. The result takes the matrix's place.
std::vector<double> inverse_cholesky(std::vector<double> matrix, Index size, const Options& options) {
  const auto times_transposed = [&](MatrixView a, MatrixView b) {
    std::vector<double> products(a.rows() * b.rows());
    if (a.cols() && b.rows()) gram(a, b, Kernel::linear(), {products.data(), a.rows(), b.rows()}, options);
    return products;
  };
  for (Index done = 0; done < size; done += kPanelRows) {
    const Index rows = std::min(kPanelRows, size - done);
    double* panel = &matrix[done * size];
    const auto factor = times_transposed({panel, rows, done, size, 1}, {matrix.data(), done, done, size, 1});
    auto block = times_transposed({factor.data(), rows, done}, {factor.data(), rows, done});
    for (Index i = 0; i < rows; ++i) {
      for (Index j = 0; j < rows; ++j) block[i * rows + j] = panel[i * size + done + j] - block[i * rows + j];
    }
    block = small_inverse_cholesky(std::move(block), rows);
    const auto scaled = times_transposed({block.data(), rows, rows}, {factor.data(), done, rows, 1, done});
    const auto left = times_transposed({scaled.data(), rows, done}, {matrix.data(), done, done, 1, size});
    for (Index i = 0; i < rows; ++i) {
      double* out = panel + i * size;
      for (Index j = 0; j < done; ++j) *out++ = -left[i * done + j];
      std::fill(std::copy_n(&block[i * rows], rows, out), panel + (i + 1) * size, 0.0);
    }
  }
  return matrix;
}

// Of entry(i, j) over the probe's rows i != j.
template <class Entry>
double mean_square(Entry entry) {
  constexpr Index kRows = Pilot::kProbeRows;
  double total = 0;
  for (Index i = 0; i < kRows; ++i) {
    for (Index j = 0; j < i; ++j) total += entry(i, j) * entry(i, j);
  }
  return total / (kRows * (kRows - 1) / 2);
}

}  // namespace

bool is_bounded(const Kernel& kernel) {
  return std::none_of(kernel.terms().begin(), kernel.terms().end(), [](const Kernel::Term& term) {
    return term.family == Kernel::Family::energy || term.family == Kernel::Family::polynomial || term.weight < 0;
  });
}

PooledRows::PooledRows(MatrixView x, MatrixView y, const std::vector<Index>& numbers, Index per_row)
    : rows_(static_cast<Index>(numbers.size()) / per_row), columns_(x.cols()) {
  const auto fill = [&](auto& values) {
    using Scalar = typename std::decay_t<decltype(values)>::value_type;
    values.resize(rows_ * columns_);
    const double share = 1 / static_cast<double>(per_row);
    for (Index place = 0; place < rows_ * per_row; ++place) {
      const Index number = numbers[place];
      const MatrixView row = number < x.rows() ? x.row_range(number, 1) : y.row_range(number - x.rows(), 1);
      Scalar* out = &values[place / per_row * columns_];
      for (Index k = 0; k < columns_; ++k) out[k] += static_cast<Scalar>(row(0, k) * share);
    }
  };
  x.type() == ScalarType::float64 || y.type() == ScalarType::float64 ? fill(doubles_) : fill(floats_);
}

MatrixView PooledRows::view() const {
  return floats_.empty() ? MatrixView(doubles_.data(), rows_, columns_) : MatrixView(floats_.data(), rows_, columns_);
}

std::vector<double> dot_products(const std::vector<double>& a, const std::vector<double>& b, Index length,
                                 const Options& options) {
  const Index rows = static_cast<Index>(a.size()) / length, columns = static_cast<Index>(b.size()) / length;
  std::vector<double> products(rows * columns);
  Options quiet = options;
  quiet.progress = nullptr;
  gram({a.data(), rows, length}, {b.data(), columns, length}, Kernel::linear(), {products.data(), rows, columns},
       quiet);
  return products;
}

std::vector<double> Basis::of_groups(const GroupedRows& rows, const Kernel& kernel, const Options& options) const {
  const std::vector<Index> ones(landmarks.rows(), 1);
  return dot_products(group_sums(rows, {landmarks.view(), ones}, kernel, {}, options).pairs, inverse_factor,
                      landmarks.rows(), options);
}

Index Pilot::pool_rows(Index landmarks) {
  return std::max(std::min(kPoolPerLandmark * landmarks, kUsualPool), 2 * landmarks);
}

Pilot Pilot::of_each(MatrixView x, MatrixView y, const Kernel& kernel, Index most, std::uint64_t seed,
                     const Options& options) {
  const Index count = std::min(kProbeRows + pool_rows(most), x.rows() + y.rows());
  const std::vector<Index> first = random_rows(x.rows(), count, seed, kLandmarkStream);
  const std::vector<Index> second = random_rows(y.rows(), count, seed, kSecondLandmarkStream);
  std::vector<Index> numbers;
  for (std::size_t turn = 0; static_cast<Index>(numbers.size()) < count; ++turn) {
    if (turn < first.size()) numbers.push_back(first[turn]);
    if (turn < second.size()) numbers.push_back(second[turn] + x.rows());
  }
  numbers.resize(count);
  return {x, y, kernel, numbers, options};
}

Pilot Pilot::of_pooled(MatrixView x, MatrixView y, const Kernel& kernel, Index most, std::uint64_t seed,
                       const Options& options) {
  return {x, y, kernel, random_rows(x.rows() + y.rows(), kProbeRows + pool_rows(most), seed, kLandmarkStream), options};
}

Pilot::Pilot(MatrixView x, MatrixView y, const Kernel& kernel, const std::vector<Index>& numbers,
             const Options& options)
    : kernel_(kernel), options_(step_options(options, 0, 0)), rows_(x, y, numbers) {
  options_.precision = wants_float64(x, y, options) ? Precision::float64 : Precision::automatic;
  const MatrixView probe = rows_.view().row_range(0, kProbeRows);
  gram_ = wide_gram(probe, probe);
  std::vector<double> means(kProbeRows);
  for (Index i = 0; i < kProbeRows; ++i) {
    means[i] =
        (kProbeRows * mean_of(&gram_[i * kProbeRows], kProbeRows) - gram_[i * (kProbeRows + 1)]) / (kProbeRows - 1);
  }
  const double mean = mean_of(means.data(), kProbeRows);
  square_ = mean_square([&](Index i, Index j) { return gram_[i * kProbeRows + j] - means[i] - means[j] + mean; });
}

double Pilot::rounding_share(double mmd2) const {
  const double top = gram_[0], variance = top - mean_of(gram_.data(), kProbeRows * kProbeRows);
  const auto twins = std::count_if(gram_.begin(), gram_.end(), [&](double value) { return value > top * (1 - 1e-10); });
  const double repeated = static_cast<double>(twins - kProbeRows) / (kProbeRows * (kProbeRows - 1));
  return std::min(repeated + std::sqrt(std::max(mmd2, 0.0) / std::max(variance, 1e-10 * top)), 1.0);
}

// Each is the mean of a row's nearest neighbours, or the row itself if those are far.
PooledRows Pilot::landmarks(Index count) const {
  const MatrixView pool = rows_.view().row_range(kProbeRows, std::min(pool_rows(count), rows_.rows() - kProbeRows));
  std::vector<Index> order(pool.rows()), numbers;
  std::iota(order.begin(), order.end(), 0);
  if (pool.rows() < 2 * std::max(count, kNeighbours)) {
    order.resize(std::min(count, pool.rows()));
    return {pool, pool, order};
  }
  std::vector<double> near(kPointsAtOnce * pool.rows());
  for (Index point = 0; point < count; ++point) {
    if (point % kPointsAtOnce == 0) {
      const Index points = std::min(kPointsAtOnce, count - point);
      gram(pool.row_range(point, points), pool, kernel_, {near.data(), points, pool.rows()}, options_);
    }
    const double* values = &near[point % kPointsAtOnce * pool.rows()];
    std::partial_sort(order.begin(), order.begin() + kNeighbours, order.end(),
                      [&](Index a, Index b) { return values[a] > values[b]; });
    const bool is_alone = values[order[kNeighbours - 1]] < kLeastNear * gram_[0];
    for (Index rank = 0; rank < kNeighbours; ++rank) numbers.push_back(is_alone ? point : order[rank]);
  }
  return {pool, pool, numbers, kNeighbours};
}

Basis Pilot::basis(Index wanted) const {
  Basis basis{landmarks(wanted), {}};
  const MatrixView points = basis.landmarks.view();
  const Index count = points.rows();
  std::vector<double> matrix = wide_gram(points, points);
  const double top = matrix[0], variance = top - mean_of(matrix.data(), count * count);
  for (Index i = 0; i < count; ++i)
    matrix[i * count + i] += kRidge * variance + 1e-11 * top * static_cast<double>(count);
  basis.inverse_factor = inverse_cholesky(std::move(matrix), count, options_);
  const std::vector<double> probe =
      dot_products(wide_gram(rows_.view().row_range(0, kProbeRows), points), basis.inverse_factor, count, options_);
  const std::vector<double> spanned = dot_products(probe, probe, count, options_);
  const auto left = [&](Index i, Index j) { return gram_[i * kProbeRows + j] - spanned[i * kProbeRows + j]; };
  basis.residual_square = mean_square(left);
  for (Index i = 0; i < kProbeRows; ++i) basis.residual_diagonal += left(i, i) / kProbeRows;
  return basis;
}

std::vector<double> Pilot::wide_gram(MatrixView a, MatrixView b) const {
  std::vector<double> values(a.rows() * b.rows());
  Options wide = options_;
  wide.precision = Precision::float64;
  gram(a, b, kernel_, {values.data(), a.rows(), b.rows()}, wide);
  return values;
}

}  // namespace credal_fast::detail
