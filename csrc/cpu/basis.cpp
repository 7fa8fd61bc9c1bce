#include "cpu/basis.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/shuffle.hpp"
#include "cpu/run.hpp"
#include "credal_fast/gram.hpp"

namespace credal_fast::detail {
namespace {

constexpr std::uint64_t kLandmarkStream = 13;
// Of the rows' variance in the kernel's space. It keeps the solve from magnifying the rounding of kernel values.
constexpr double kRidge = 1e-6;

std::vector<Index> random_rows(Index rows, std::uint64_t seed) {
  std::vector<Index> numbers(std::min(rows, Pilot::kProbeRows + Pilot::kMostLandmarks));
  Shuffle(rows, seed, kLandmarkStream).fill(0, static_cast<Index>(numbers.size()), numbers.data());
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
std::vector<double> inverse_cholesky(std::vector<double> matrix, Index size) {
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

PooledRows::PooledRows(MatrixView x, MatrixView y, const std::vector<Index>& numbers)
    : rows_(static_cast<Index>(numbers.size())), columns_(x.cols()) {
  const auto fill = [&](auto& values) {
    values.resize(rows_ * columns_);
    auto* out = values.data();
    for (Index number : numbers) {
      const MatrixView row = number < x.rows() ? x.row_range(number, 1) : y.row_range(number - x.rows(), 1);
      for (Index k = 0; k < columns_; ++k) *out++ = static_cast<std::decay_t<decltype(*out)>>(row(0, k));
    }
  };
  x.type() == ScalarType::float32&& y.type() == ScalarType::float32 ? fill(floats_) : fill(doubles_);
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
  return dot_products(group_sums(rows, {landmarks, ones}, kernel, {}, options).pairs, inverse_factor, landmarks.rows(),
                      options);
}

Pilot::Pilot(MatrixView x, MatrixView y, const Kernel& kernel, std::uint64_t seed, const Options& options)
    : kernel_(kernel), options_(step_options(options, 0, 0)), rows_(x, y, random_rows(x.rows() + y.rows(), seed)) {
  options_.precision = Precision::float64;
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

Basis Pilot::basis(Index count) const {
  const MatrixView landmarks = rows_.view().row_range(kProbeRows, count);
  std::vector<double> matrix = wide_gram(landmarks, landmarks);
  const double top = matrix[0], variance = top - mean_of(matrix.data(), count * count);
  for (Index i = 0; i < count; ++i)
    matrix[i * count + i] += kRidge * variance + 1e-11 * top * static_cast<double>(count);
  Basis basis{landmarks, inverse_cholesky(std::move(matrix), count)};
  const std::vector<double> probe =
      dot_products(wide_gram(rows_.view().row_range(0, kProbeRows), landmarks), basis.inverse_factor, count, options_);
  const std::vector<double> spanned = dot_products(probe, probe, count, options_);
  const auto left = [&](Index i, Index j) { return gram_[i * kProbeRows + j] - spanned[i * kProbeRows + j]; };
  basis.residual_square = mean_square(left);
  for (Index i = 0; i < kProbeRows; ++i) basis.residual_diagonal += left(i, i) / kProbeRows;
  return basis;
}

std::vector<double> Pilot::wide_gram(MatrixView a, MatrixView b) const {
  std::vector<double> values(a.rows() * b.rows());
  gram(a, b, kernel_, {values.data(), a.rows(), b.rows()}, options_);
  return values;
}

}  // namespace credal_fast::detail
