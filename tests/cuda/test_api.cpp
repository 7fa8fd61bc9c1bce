// The public C++ functions against direct float64 sums. It builds for the emulator and for a real device alike.
#include <cuda_runtime.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <random>
#include <string>

#include "credal_fast/cuda.hpp"

namespace cf = credal_fast;
using cf::Index;

namespace {

constexpr Index kWidth = 13;
constexpr double kSigma = 4;
int failures = 0;

void expect(bool condition, const std::string& what) {
  if (!condition) ++failures, std::printf("FAILED: %s\n", what.c_str());
}

void expect_near(double got, double wanted, double tolerance, const std::string& what) {
  expect(std::abs(got - wanted) <= tolerance, what + ": " + std::to_string(got) + " for " + std::to_string(wanted));
}

template <class Exception, class Call>
void expect_throw(const std::string& words, Call&& call) {
  try {
    call();
  } catch (const Exception& error) {
    return expect(std::string(error.what()).find(words) != std::string::npos, words + " in " + error.what());
  }
  expect(false, "an exception for: " + words);
}

void must(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorName(status));
}

template <class T>
struct Mirrored {
  explicit Mirrored(std::vector<T> values) : host(std::move(values)) {
    must(cudaMalloc(reinterpret_cast<void**>(&device), host.size() * sizeof(T)));
    copy(device, host.data(), cudaMemcpyHostToDevice);
  }
  Mirrored(const Mirrored&) = delete;
  ~Mirrored() { cudaFree(device); }
  void fetch() { copy(host.data(), device, cudaMemcpyDeviceToHost); }
  void copy(T* to, const T* from, cudaMemcpyKind kind) {
    must(cudaMemcpyAsync(to, from, host.size() * sizeof(T), kind, nullptr));
    must(cudaStreamSynchronize(nullptr));
  }
  Index rows() const { return static_cast<Index>(host.size()) / kWidth; }
  cf::MatrixView view() const { return {device, rows(), kWidth}; }

  std::vector<T> host;
  T* device = nullptr;
};

using Sample = Mirrored<float>;

std::vector<float> draw(Index rows, double mean) {
  std::mt19937 generator(static_cast<unsigned>(rows));
  std::normal_distribution<double> normal(mean);
  std::vector<float> values(rows * kWidth);
  for (float& value : values) value = static_cast<float>(normal(generator));
  return values;
}

double distance(const Sample& x, Index i, const Sample& y, Index j) {
  double sum = 0;
  for (Index k = 0; k < kWidth; ++k) sum += std::pow(double{x.host[i * kWidth + k]} - y.host[j * kWidth + k], 2);
  return std::sqrt(sum);
}

double value(const Sample& x, Index i, const Sample& y, Index j) {
  return std::exp(-std::pow(distance(x, i, y, j) / kSigma, 2) / 2);
}

// Some rows of a sample. Absent weights are ones.
struct Part {
  const Sample& sample;
  const Index* rows;
  Index count;
  cf::Span<double> weights;
};

double mean(const Part& x, const Part& y, bool without_diagonal) {
  double sum = 0, mass = 0;
  for (Index i = 0; i < x.count; ++i) {
    for (Index j = 0; j < y.count; ++j) {
      if (without_diagonal && i == j) continue;
      const double weight = (x.weights.empty() ? 1 : x.weights[i]) * (y.weights.empty() ? 1 : y.weights[j]);
      sum += weight * value(x.sample, x.rows[i], y.sample, y.rows[j]);
      mass += weight;
    }
  }
  return sum / mass;
}

double mmd2(const Part& x, const Part& y, bool unbiased) {
  return mean(x, x, unbiased) + mean(y, y, unbiased) - 2 * mean(x, y, false);
}

void test_estimators(const Sample& x, const Sample& y, const cf::Kernel& kernel) {
  std::vector<Index> all(x.rows());
  std::iota(all.begin(), all.end(), 0);
  std::vector<double> weights(x.rows());
  std::iota(weights.begin(), weights.end(), 0.0);
  const std::vector<Index> a = cf::keyed_shuffle(x.rows(), 7, 0), b = cf::keyed_shuffle(y.rows(), 7, 1);
  for (cf::Precision precision : {cf::Precision::automatic, cf::Precision::float64}) {
    cf::cuda::Options options;
    options.precision = precision;
    const auto check = [&](const cf::Estimate& estimate, double wanted, const char* name) {
      expect_near(cf::cuda::mmd2(x.view(), y.view(), kernel, estimate, options), wanted,
                  precision == cf::Precision::float64 ? 1e-12 : 1e-6, name);
    };
    const Part all_y{y, all.data(), y.rows(), {}};
    check({}, mmd2({x, all.data(), x.rows(), {}}, all_y, true), "unbiased");
    check({cf::Estimator::biased, weights, {}}, mmd2({x, all.data(), x.rows(), weights}, all_y, false), "biased");

    double sum = 0;
    for (Index i = 0; i + 1 < y.rows(); i += 2) {
      sum += value(x, a[i], x, a[i + 1]) + value(y, b[i], y, b[i + 1]) - value(x, a[i], y, b[i + 1]) -
             value(x, a[i + 1], y, b[i]);
    }
    check({cf::Estimator::linear, {}, {}, 0, true, 7}, sum / static_cast<double>(y.rows() / 2), "linear");

    for (Index size : {5, 33}) {
      sum = 0;
      for (Index i = 0; i + size <= y.rows(); i += size) sum += mmd2({x, &a[i], size, {}}, {y, &b[i], size, {}}, true);
      check({cf::Estimator::block, {}, {}, size, true, 7}, sum / static_cast<double>(y.rows() / size), "block");
    }
  }
}

void test_matrices(const Sample& x, const Sample& y, const cf::Kernel& kernel) {
  Mirrored<double> gram(std::vector<double>(x.rows() * y.rows())), sums(std::vector<double>(x.rows()));
  const Mirrored<double> ones(std::vector<double>(y.rows(), 1.0));
  cf::cuda::gram(x.view(), y.view(), kernel, {gram.device, x.rows(), y.rows(), 1, x.rows()});
  cf::cuda::gram_product(x.view(), y.view(), kernel, {ones.device, y.rows(), 1}, {sums.device, x.rows(), 1});
  gram.fetch();
  sums.fetch();
  for (Index i = 0; i < x.rows(); ++i) {
    double sum = 0;
    for (Index j = 0; j < y.rows(); ++j) {
      expect_near(gram.host[j * x.rows() + i], value(x, i, y, j), 2e-5, "gram");
      sum += value(x, i, y, j);
    }
    expect_near(sums.host[i], sum, 1e-4, "gram_product");
  }
  std::vector<double> distances;
  for (Index i = 0; i < y.rows(); ++i) {
    for (Index j = 0; j < i; ++j) distances.push_back(distance(y, i, y, j));
  }
  std::sort(distances.begin(), distances.end());
  const double median = (distances[(distances.size() - 1) / 2] + distances[distances.size() / 2]) / 2;
  expect_near(cf::cuda::median_distance(y.view()), median, 1e-13, "median_distance");
}

void test_permutations(const Sample& x, const Sample& y, const cf::Kernel& kernel) {
  std::vector<Index> all(x.rows());
  std::iota(all.begin(), all.end(), 0);
  const double wanted = mmd2({x, all.data(), x.rows(), {}}, {y, all.data(), y.rows(), {}}, true);
  for (Index bins : {cf::kSingleRows, Index{10}}) {
    const cf::PermutationTest test = cf::cuda::permutation_test(x.view(), y.view(), kernel, {39, 0.05, 3, bins});
    expect_near(test.statistic, wanted, 1e-6, "the statistic of a test");
    expect(test.pvalue == 0.025 && test.reject && test.bin_size == (bins ? 7 : 1), "the verdict of a test");
    const double mean = std::accumulate(test.null_distribution.begin(), test.null_distribution.end(), 0.0) / 39;
    expect(mean != 0 && std::abs(mean) < wanted / 5, "permuted statistics near 0");
  }
}

void test_refusals(const Sample& x, const cf::Kernel& kernel) {
  using std::invalid_argument;
  expect_throw<invalid_argument>("y must be in device memory",
                                 [&] { cf::cuda::mmd2(x.view(), {x.host.data(), x.rows(), kWidth}, kernel); });
  expect_throw<invalid_argument>("same columns", [&] { cf::cuda::mmd2(x.view(), {x.device, 5, 3}, kernel); });
  expect_throw<invalid_argument>("out must have shape", [&] { cf::cuda::gram(x.view(), kernel, {x.device, 2, 2}); });
  std::vector<float> values = x.host;
  values[3 * kWidth + 1] = values[9 * kWidth] = NAN;
  const Sample broken(values);
  expect_throw<invalid_argument>("y has a non-finite value in row 3",
                                 [&] { cf::cuda::cross_sum(x.view(), broken.view(), kernel); });
  for (cf::Estimator estimator : {cf::Estimator::unbiased, cf::Estimator::linear, cf::Estimator::block}) {
    for (Index rows : {140, 141}) {  // the linear estimator reads all of the first, and searches the second apart
      expect_throw<invalid_argument>("x has a non-finite value in row 3", [&] {
        cf::cuda::mmd2(broken.view().row_range(0, rows), x.view(), kernel, {estimator, {}, {}});
      });
    }
  }
  expect_throw<invalid_argument>("y has a non-finite",
                                 [&] { cf::cuda::permutation_test(x.view(), broken.view(), kernel); });
  expect_throw<std::overflow_error>("overflows",
                                    [&] { cf::cuda::self_sums(x.view(), cf::Kernel::polynomial(900, 1, 1)); });
  cf::cuda::Options options;
  options.allocate = [](std::size_t) { return std::shared_ptr<void>(); };
  expect_throw<cf::cuda::OutOfMemory>("refused", [&] { cf::cuda::self_sums(x.view(), kernel, {}, options); });
}

}  // namespace

int main() {
  try {
    std::printf("%d devices\n", cf::cuda::device_count());
    const Sample x(draw(141, 0)), y(draw(75, 0.5));
    const cf::Kernel kernel = cf::Kernel::gaussian(kSigma);
    test_estimators(x, y, kernel);
    test_matrices(x, y, kernel);
    test_permutations(x, y, kernel);
    test_refusals(x, kernel);
  } catch (const std::exception& error) {
    expect(false, error.what());
  }
  std::printf("%d failures\n", failures);
  return failures != 0;
}
