// Batches of losses and products, against the Gaussian's closed form.
#include "check.hpp"
#include "cpu/arithmetics.hpp"
#include "cpu/batch.hpp"
#include "oracle.hpp"

namespace test {
namespace {

// Adds to `gradient` the derivative by row i of x of the sum over j of coefficient(j) k(x_i, y_j).
template <class Coefficient>
void add_pull(double sigma, MatrixView x, Index i, MatrixView y, Coefficient coefficient,
              std::vector<double>& gradient) {
  const Matrix<double> values = oracle_gram(Kernel::gaussian(sigma), x.row_range(i, 1), y);
  for (Index j = 0; j < y.rows(); ++j) {
    const double factor = coefficient(j) * values(0, j) / (sigma * sigma);
    for (Index k = 0; k < x.cols(); ++k) gradient[k] += factor * (y(j, k) - x(i, k));
  }
}

// Of unbiased MMD², by some rows of x. No row's gradient can be much longer than 1 / (sigma rows).
template <class T>
void check_loss_gradient(double sigma, MatrixView x, MatrixView y, MatrixView got) {
  const auto m = static_cast<double>(x.rows()), n = static_cast<double>(y.rows());
  for (Index i : {Index{0}, x.rows() / 2, x.rows() - 1}) {
    std::vector<double> expected(x.cols());
    add_pull(sigma, x, i, x, [&](Index) { return 2 / (m * (m - 1)); }, expected);
    add_pull(sigma, x, i, y, [&](Index) { return -2 / (m * n); }, expected);
    for (Index k = 0; k < x.cols(); ++k) CHECK_NEAR(got(i, k), expected[k], kMmdTolerance<T> / (sigma * m));
  }
}

template <class T>
void check_loss(Index problems, Index m, Index n, Index d, double sigma, Data data = Data::plain) {
  context = join(problems, " problems of ", m, " and ", n, " by ", d);
  const auto x = sample<T>(problems * m, d, 1, data), y = sample<T>(problems * n, d, 2, data);
  const Kernel kernel = Kernel::gaussian(sigma);
  Matrix<T> by_x(x.rows, d), by_y(y.rows, d);
  Matrix<double> out(problems, 2);
  Options options = on_threads(3);
  options.precision = Precision::averaged;
  CHECK(detail::batch_mmd2({problems, {kernel}, x, y}, true, out.out(), {by_x.out(), by_y.out()}, options));
  const auto last = [&](MatrixView all, Index rows) { return all.row_range((problems - 1) * rows, rows); };
  check_loss_gradient<T>(sigma, last(x, m), last(y, n), last(by_x, m));
  check_loss_gradient<T>(sigma, last(y, n), last(x, m), last(by_y, n));
  if (m > 1000) return;  // the oracle would take too long
  CHECK_NEAR(out(problems - 1, 0), oracle_mmd2(kernel, last(x, m), last(y, n)), kMmdTolerance<T>);
}

}  // namespace

TEST(batches_of_losses_match_the_closed_form) {
  check_loss<float>(1, 2, 2, 1, 1);
  check_loss<float>(90, 5, 8, 3, 2);
  check_loss<float>(2, 70, 61, 133, 16, Data::offset);
  check_loss<float>(1, 70, 61, 20, 6, Data::duplicated);
  check_loss<double>(2, 70, 61, 133, 16);
  check_loss<float>(1, 720, 55, 3, 2);  // two strips
}

TEST(a_large_loss_may_take_its_distances_in_integers) {
  const auto integers = detail::integer_arithmetics(detail::use_instruction_set(), detail::Integers::int16);
  if (integers.empty()) return;
  detail::force_integer_arithmetic(detail::Integers::int16, integers[0]);
  check_loss<float>(1, 1024, 1024, 4, 20);
  detail::force_integer_arithmetic(detail::Integers::int16, nullptr);
  CHECK(std::string(detail::take_last_integer_arithmetic()) == integers[0]->name);
}

TEST(batches_of_products_match_the_closed_form) {
  const Index problems = 2, m = 7, n = 780, d = 3, vectors = 2;
  const double sigma = 2;
  const auto x = sample<double>(problems * m, d, 1), y = sample<double>(problems * n, d, 2);
  const auto outer = sample<double>(problems * m, vectors, 3), v = sample<double>(problems * n, vectors, 4);
  const detail::Batch batch{problems, {Kernel::gaussian(1), Kernel::gaussian(sigma)}, x, y};
  Matrix<double> out(x.rows, vectors), by_x(x.rows, d), by_y(y.rows, d);
  CHECK(detail::batch_product(batch, v, out.out(), on_threads(3)));
  CHECK(detail::batch_product_gradients(batch, outer, v, {by_x.out(), by_y.out()}, on_threads(3)));

  const MatrixView last_x = MatrixView(x).row_range(m, m), last_y = MatrixView(y).row_range(n, n);
  const Matrix<double> gram = oracle_gram(batch.kernels[1], last_x, last_y);
  double product = 0;
  for (Index j = 0; j < n; ++j) product += gram(m - 1, j) * v(n + j, 1);
  CHECK_NEAR(out(2 * m - 1, 1), product, 1e-11);
  const auto coefficient = [&](Index i, Index j) {
    return outer(m + i, 0) * v(n + j, 0) + outer(m + i, 1) * v(n + j, 1);
  };
  std::vector<double> on_x(d), on_y(d);
  add_pull(sigma, last_x, m - 1, last_y, [&](Index j) { return coefficient(m - 1, j); }, on_x);
  add_pull(sigma, last_y, n - 1, last_x, [&](Index i) { return coefficient(i, n - 1); }, on_y);
  for (Index k = 0; k < d; ++k) {
    CHECK_NEAR(by_x(2 * m - 1, k), on_x[k], 1e-11);
    CHECK_NEAR(by_y(2 * n - 1, k), on_y[k], 1e-11);
  }
}

TEST(batches_leave_hard_cases_to_the_general_primitives) {
  const auto is_taken = [](const Kernel& kernel, Data data) {
    const auto x = sample<float>(40, 20, 1, data), y = sample<float>(40, 20, 2, data);
    Matrix<float> by_x(40, 20);
    Matrix<double> out(1, 2);
    return detail::batch_mmd2({1, {kernel}, x, y}, true, out.out(), {by_x.out(), std::nullopt}, {});
  };
  CHECK(is_taken(Kernel::gaussian(5), Data::plain));
  CHECK(!is_taken(Kernel::gaussian(5), Data::clustered));
  CHECK(!is_taken(Kernel::laplacian(5), Data::plain));
  CHECK(!is_taken(Kernel::gaussian(1e-2), Data::plain));
  CHECK(!is_taken(Kernel::gaussian(1e5), Data::plain));
}

}  // namespace test
