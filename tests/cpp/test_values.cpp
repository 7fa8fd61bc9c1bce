// Kernel values, products and sums against the oracle, at sizes that leave every tile ragged.
#include <algorithm>
#include <array>

#include "check.hpp"
#include "oracle.hpp"

namespace test {
namespace {

std::vector<Kernel> all_kernels(double sigma) {
  return {Kernel::gaussian(sigma),
          Kernel::laplacian(sigma),
          Kernel::matern(sigma, 0.5),
          Kernel::matern(sigma, 1.5),
          Kernel::matern(sigma, 2.5),
          Kernel::rational_quadratic(sigma),
          Kernel::rational_quadratic(sigma, 3e4),
          Kernel::rational_quadratic(sigma, 0.01),
          Kernel::energy(),
          Kernel::linear(),
          Kernel::polynomial(3, 0.1, 1),
          Kernel::mixture({Kernel::gaussian(sigma), Kernel::matern(3 * sigma), Kernel::laplacian(sigma).on({0}, {2})},
                          {1, 2, 3})};
}

double largest(const Matrix<double>& gram) {
  double value = 0;
  for (double entry : gram.values) value = std::max(value, std::abs(entry));
  return value;
}

bool is_bounded(const Kernel& kernel) {
  return kernel.terms()[0].family != Kernel::Family::energy && kernel.terms()[0].family != Kernel::Family::polynomial;
}

template <class T>
void check_values(const Kernel& kernel, const Matrix<T>& x, const Matrix<T>& y) {
  const Matrix<double> xy = oracle_gram(kernel, x, y), yy = oracle_gram(kernel, y, y);
  const double cross_size = is_bounded(kernel) ? 1 : largest(xy), within_size = is_bounded(kernel) ? 1 : largest(yy);
  Matrix<double> cross(x.rows, y.rows), within(y.rows, y.rows);
  gram(x, y, kernel, cross.out());
  gram(y, kernel, within.out());
  for (Index j = 0; j < y.rows; ++j) {
    for (Index i = 0; i < x.rows; ++i) CHECK_NEAR(cross(i, j), xy(i, j), kValueTolerance<T> * cross_size);
    for (Index i = 0; i < y.rows; ++i) CHECK_NEAR(within(i, j), yy(i, j), kValueTolerance<T> * within_size);
    for (Index i = 0; i < j; ++i) CHECK(within(i, j) == within(j, i));
  }
  const auto n = static_cast<double>(y.rows);
  CHECK_NEAR(cross_sum(x, y, kernel) / (n * static_cast<double>(x.rows)), weighted_mean(xy, true),
             kMmdTolerance<T> / 2 * cross_size);
  CHECK_NEAR(self_sums(y, kernel).off_diagonal / (n * (n - 1)), weighted_mean(yy, false),
             kMmdTolerance<T> / 2 * within_size);
}

template <class T>
void check_every_kernel() {
  for (const auto& [d, data] : {std::pair(3, Data::plain), {11, Data::clustered}, {35, Data::duplicated}}) {
    const auto x = sample<T>(29, d, 1, data), y = sample<T>(133, d, 2, data);
    int number = 0;
    for (const Kernel& kernel : all_kernels(std::sqrt(d))) {
      context = join(8 * sizeof(T), " bits, d = ", d, ", kernel ", number++);
      check_values(kernel, x, y);
    }
  }
}

template <class T>
void check_hard_data() {
  for (int d : {1, 16, 131, 517}) {
    for (Data data : {Data::plain, Data::offset, Data::clustered, Data::duplicated, Data::outlier}) {
      context = join(8 * sizeof(T), " bits, d = ", d, ", data ", static_cast<int>(data));
      const auto x = sample<T>(d > 16 ? 13 : 101, d, 1, data), y = sample<T>(37, d, 2, data);
      check_values(Kernel::gaussian(std::sqrt(d)), x, y);
      check_values(Kernel::gaussian(0.2 * std::sqrt(d)), x, y);
      check_values(Kernel::matern(std::sqrt(d), 0.5), x, y);
    }
  }
  for (double scale : {1e-8, sizeof(T) == 4 ? 1e-40 : 1e-250, sizeof(T) == 4 ? 1e30 : 1e250}) {
    context = join(8 * sizeof(T), " bits, scale ", scale);
    const auto x = sample<T>(19, 12, 1, Data::offset, scale), y = sample<T>(21, 12, 2, Data::offset, scale);
    for (const Kernel& kernel : all_kernels(3 * scale)) {
      if (is_bounded(kernel)) check_values(kernel, x, y);
    }
  }
}

template <class T>
void check_products() {
  const auto x = sample<T>(203, 5, 1), y = sample<T>(135, 5, 2);
  for (const Kernel& kernel : {Kernel::gaussian(2), Kernel::polynomial(2, 0.1, 1)}) {
    const Matrix<double> xy = oracle_gram(kernel, x, y), yy = oracle_gram(kernel, y, y);
    const double tolerance = kMmdTolerance<T> * 135 * largest(yy);
    for (Index p : {1, 3, 35}) {
      context = join(8 * sizeof(T), " bits, ", p, " columns");
      const auto v = sample<double>(135, p, 3, Data::plain, 1e-100);
      Matrix<double> cross(203, p), packed(203, p), within(135, p);
      gram_product(x, y, kernel, v, cross.out());
      gram_product(y, kernel, v, within.out());
      PackedSample(y, kernel).gram_product(x, v, packed.out());
      CHECK(packed.values == cross.values);
      for (const auto& [got, matrix] : {std::pair(&cross, &xy), {&within, &yy}}) {
        for (Index i = 0; i < got->rows * p; ++i) {
          double wanted = 0;
          for (Index j = 0; j < 135; ++j) wanted += (*matrix)(i / p, j) * v(j, i % p);
          CHECK_NEAR(got->values[i], wanted, tolerance * 1e-100);
        }
      }
    }
    const SelfMoments moments = self_moments(y, kernel);
    double squares = 0;
    for (Index i = 0; i < 135; ++i) {
      double row = 0;
      for (Index j = 0; j < 135; ++j) row += yy(i, j), squares += yy(i, j) * yy(i, j);
      CHECK_NEAR(moments.row_sums[i], row, tolerance);
    }
    CHECK_NEAR(moments.sum_of_squares, squares, kMmdTolerance<T> * squares);
  }
}

}  // namespace

TEST(every_kernel_matches_the_oracle) {
  check_every_kernel<float>();
  check_every_kernel<double>();
}

TEST(hard_data_keeps_the_accuracy_promise) {
  check_hard_data<float>();
  check_hard_data<double>();
}

TEST(products_and_moments_match_the_oracle) {
  check_products<float>();
  check_products<double>();
}

// One large feature makes the rounding errors of the small, equal ones that follow all fall the same way.
TEST(systematic_rounding_keeps_the_accuracy_promise) {
  for (float large : {0.5f, 1.0f, 1.5f, 2.5f, 6.0f}) {
    Matrix<float> x(24, 256);
    for (Index i = 0; i < x.rows; ++i) {
      const float sign = i % 2 ? 1 : -1;
      for (Index k = 0; k < x.cols; ++k) x(i, k) = sign * large * (k ? 1e-4f + 1e-5f * static_cast<float>(i / 2) : 1);
    }
    Matrix<float> values(24, 24);
    gram(x, x, Kernel::gaussian(1), values.out());
    const Matrix<double> wanted = oracle_gram(Kernel::gaussian(1), x, x);
    for (Index i = 0; i < 24 * 24; ++i) CHECK_NEAR(values.values[i], wanted.values[i], kValueTolerance<float>);
  }
}

// Rows this wide are packed in stripes of 128, so a small sample spans several.
TEST(stripes_join_up) {
  Matrix<double> x(140, 4200);
  const auto narrow = sample<double>(140, 2, 1);
  for (Index i = 0; i < x.rows; ++i) x(i, 0) = narrow(i, 0), x(i, 4199) = narrow(i, 1);
  const Matrix<double> wanted = oracle_gram(Kernel::gaussian(2), narrow, narrow);
  Matrix<double> values(140, 140);
  gram(x, Kernel::gaussian(2), values.out());
  for (Index i = 0; i < 140 * 140; ++i) CHECK_NEAR(values.values[i], wanted.values[i], kValueTolerance<double>);
}

TEST(any_strides_give_the_same_values) {
  const auto x = sample<float>(40, 9, 1);
  Matrix<float> transposed(9, 40), plain(40, 40), strided(40, 40);
  for (Index i = 0; i < 40 * 9; ++i) transposed(i % 9, 39 - i / 9) = x.values[i];
  const MatrixView reversed(&transposed(0, 39), 40, 9, -1, 40);
  gram(x, x, Kernel::gaussian(3), plain.out());
  gram(reversed, reversed, Kernel::gaussian(3), {strided.values.data(), 40, 40, 1, 40});
  for (Index i = 0; i < 40 * 40; ++i) CHECK(plain(i / 40, i % 40) == strided(i % 40, i / 40));
}

TEST(blocks_cover_the_gram_matrix_once) {
  const auto x = sample<double>(23, 2, 1), y = sample<double>(17, 2, 2);
  Matrix<double> rest = oracle_gram(Kernel::gaussian(1), x, y);
  gram_blocks(x, y, Kernel::gaussian(1), 10, [&](Index top, Index left, MatrixView block) {
    for (Index i = 0; i < block.rows(); ++i) {
      for (Index j = 0; j < block.cols(); ++j) rest(top + i, left + j) -= block(i, j);
    }
  });
  CHECK(largest(rest) <= kValueTolerance<double>);
}

TEST(selections_and_scales_compose) {
  const auto x = sample<double>(9, 4, 1);
  Matrix<double> values(9, 9);
  gram(x, Kernel::gaussian(1).on({1}, {2}).on({0, 3}, {7, 1.5}), values.out());
  CHECK_NEAR(values(0, 1), std::exp(-std::pow((x(0, 3) - x(1, 3)) / 3, 2) / 2), 1e-14);
}

TEST(narrow_types_give_the_bits_of_float32) {
  // The bits, and the value that they have in float16, bfloat16, int8 and uint8. A byte takes the lower half.
  const std::pair<std::uint16_t, std::array<float, 4>> kKnown[] = {
      {0x0001, {0x1p-24f, 0x1p-133f, 1, 1}},
      {0x3C80, {1.125f, 0x1p-6f, -128, 128}},
      {0xC07F, {-2.248046875f, -3.984375f, 127, 127}},
      {0x83FF, {-0x3FFp-24f, -0xFFp-127f, -1, 255}},
      {0x0000, {0, 0, 0, 0}},
  };
  const ScalarType kTypes[] = {ScalarType::float16, ScalarType::bfloat16, ScalarType::int8, ScalarType::uint8};
  const Kernel kernel = Kernel::gaussian(30);
  for (int t = 0; t < 4; ++t) {
    for (const Index width : {1, 5, 37}) {
      context = join("type ", t, ", width ", width);
      std::mt19937 random(1);
      Matrix<float> wide(140, width);
      std::vector<std::uint16_t> halves;
      std::vector<std::uint8_t> bytes;
      for (float& value : wide.values) {
        const auto& [bits, values] = kKnown[random() % 5];
        value = values[t];
        halves.push_back(bits);
        bytes.push_back(static_cast<std::uint8_t>(bits));
      }
      void* data = t < 2 ? static_cast<void*>(halves.data()) : bytes.data();
      const MatrixView x(data, kTypes[t], wide.rows, width, width, 1), y = x.row_range(3, 70);
      const MatrixView wide_y = MatrixView(wide).row_range(3, 70);
      for (Index i = 0; i < wide.rows; ++i) CHECK(x(i, width - 1) == wide(i, width - 1));
      for (const Estimator estimator : {Estimator::unbiased, Estimator::linear, Estimator::block}) {
        CHECK(mmd2(x, y, kernel, estimate(estimator)) == mmd2(wide, wide_y, kernel, estimate(estimator)));
      }
      CHECK(mmd2(x, y, Kernel::linear()) == mmd2(wide, wide_y, Kernel::linear()));
      CHECK(Reference(x, kernel).mmd2(y) == Reference(wide, kernel).mmd2(wide_y));
      CHECK(median_bandwidth({x, y}) == median_bandwidth({wide, wide_y}));
      CHECK_THROWS(std::invalid_argument, gram(x.row_range(0, 1), kernel, {data, kTypes[t], 1, 1, 1, 1}),
                   "out must hold float32 or float64");
    }
  }
}

}  // namespace test
