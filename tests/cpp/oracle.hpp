// Samples to test on, and kernels by direct float64 differences.
#pragma once

#include <cmath>
#include <random>
#include <vector>

#include "credal_fast/credal_fast.hpp"

namespace test {

using namespace credal_fast;

template <class T>
struct Matrix {
  Matrix(Index row_count, Index column_count) : rows(row_count), cols(column_count), values(rows * cols) {}

  T& operator()(Index i, Index k) { return values[i * cols + k]; }
  T operator()(Index i, Index k) const { return values[i * cols + k]; }
  operator MatrixView() const { return {values.data(), rows, cols}; }
  MutableMatrixView out() { return {values.data(), rows, cols}; }

  Index rows, cols;
  std::vector<T> values;
};

template <class T>
constexpr double kValueTolerance = sizeof(T) == 4 ? 2e-5 : 1e-11;
template <class T>
constexpr double kMmdTolerance = sizeof(T) == 4 ? 1e-6 : 1e-12;

enum class Data { plain, offset, clustered, duplicated, outlier };

// Unit spread, times `scale`. Duplicated samples draw from the same five rows, whatever the seed.
template <class T>
Matrix<T> sample(Index rows, Index cols, unsigned seed, Data data = Data::plain, double scale = 1) {
  std::mt19937 random(seed);
  std::normal_distribution<double> normal;
  Matrix<T> x(rows, cols);
  for (Index i = 0; i < rows; ++i) {
    const auto kind = static_cast<double>(random() % 5);
    const double far = sizeof(T) == 4 ? 1e4 : 1e8;
    for (Index k = 0; k < cols; ++k) {
      double value = normal(random) + 0.1 * seed;
      if (data == Data::offset) value += far;
      if (data == Data::clustered) value += kind < 2 ? far : -far;
      if (data == Data::duplicated) value = 3 * std::sin(1 + kind * static_cast<double>(k + 1));
      if (data == Data::outlier && i == 1) value = 1e25;
      x(i, k) = static_cast<T>(value * scale);
    }
  }
  return x;
}

inline double term_value(const Kernel::Term& term, MatrixView x, Index i, MatrixView y, Index j) {
  double square = 0, l1 = 0, dot = 0;
  const Index count = term.columns.empty() ? x.cols() : static_cast<Index>(term.columns.size());
  for (Index k = 0; k < count; ++k) {
    const Index column = term.columns.empty() ? k : term.columns[k];
    const double scale = term.scale.empty() ? 1 : term.scale[k], a = x(i, column), b = y(j, column);
    const double difference = (a - b) / scale / term.sigma;
    square += difference * difference;
    l1 += std::abs(difference);
    dot += a / scale * (b / scale);
  }
  switch (term.family) {
    case Kernel::Family::gaussian:
      return std::exp(-square / 2);
    case Kernel::Family::laplacian:
      return std::exp(-l1);
    case Kernel::Family::rational_quadratic:
      return std::exp(-term.shape * std::log1p(square / (2 * term.shape)));
    case Kernel::Family::energy:
      return -std::sqrt(square);
    case Kernel::Family::polynomial:
      return std::pow(term.gamma * dot + term.coef0, term.shape);
    case Kernel::Family::matern:
      break;
  }
  const double r = std::sqrt(2 * term.shape * square);
  return (term.shape == 0.5 ? 1 : term.shape == 1.5 ? 1 + r : 1 + r + r * r / 3) * std::exp(-r);
}

inline Matrix<double> oracle_gram(const Kernel& kernel, MatrixView x, MatrixView y) {
  Matrix<double> gram(x.rows(), y.rows());
  for (Index i = 0; i < x.rows(); ++i) {
    for (Index j = 0; j < y.rows(); ++j) {
      for (const Kernel::Term& term : kernel.terms()) gram(i, j) += term.weight * term_value(term, x, i, y, j);
    }
  }
  return gram;
}

inline double weighted_mean(const Matrix<double>& gram, bool diagonal, Span<double> wx = {}, Span<double> wy = {}) {
  double sum = 0, mass = 0;
  for (Index i = 0; i < gram.rows; ++i) {
    double row_sum = 0, row_mass = 0;
    for (Index j = 0; j < gram.cols; ++j) {
      const double weight = i == j && !diagonal ? 0 : (wx.empty() ? 1 : wx[i]) * (wy.empty() ? 1 : wy[j]);
      row_sum += weight * gram(i, j);
      row_mass += weight;
    }
    sum += row_sum;
    mass += row_mass;
  }
  return sum / mass;
}

inline double oracle_mmd2(const Kernel& kernel, MatrixView x, MatrixView y, bool biased = false, Span<double> wx = {},
                          Span<double> wy = {}) {
  return weighted_mean(oracle_gram(kernel, x, x), biased, wx, wx) +
         weighted_mean(oracle_gram(kernel, y, y), biased, wy, wy) -
         2 * weighted_mean(oracle_gram(kernel, x, y), true, wx, wy);
}

inline Estimate estimate(Estimator estimator, Index block_size = 0, bool shuffle = true) {
  return {estimator, {}, {}, block_size, shuffle, 0};
}

inline Options on_threads(int threads) {
  Options options;
  options.threads = threads;
  return options;
}

}  // namespace test
