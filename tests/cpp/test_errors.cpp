#include <limits>

#include "check.hpp"
#include "oracle.hpp"

namespace test {

using std::invalid_argument;

TEST(bad_samples_are_refused) {
  const Kernel kernel = Kernel::gaussian(1);
  const auto x = sample<float>(5, 2, 1);
  CHECK(mmd2(x, x, kernel) < 0);
  CHECK_THROWS(invalid_argument, mmd2(x, sample<float>(5, 1, 1), kernel), "(5, 2) and y has shape (5, 1)");
  CHECK_THROWS(invalid_argument, mmd2(x, Matrix<float>(0, 2), kernel), "y is empty");
  CHECK_THROWS(invalid_argument, mmd2(x, {static_cast<const float*>(nullptr), 5, 2}, kernel), "y has no data");
  CHECK_THROWS(invalid_argument, mmd2(sample<float>(1, 2, 1), x, kernel), "x needs at least 2 rows");
  for (double value : {std::nan(""), std::numeric_limits<double>::infinity()}) {
    Matrix<double> bad(700000, 2);
    bad(699999, 0) = bad(412345, 1) = value;
    CHECK_THROWS(invalid_argument, mmd2(x, bad, kernel, {}, on_threads(3)), "y has a non-finite value in row 412345");
    CHECK_THROWS(invalid_argument, witness(x, x, bad, kernel), "at has a non-finite value");
    CHECK_THROWS(invalid_argument, Reference(bad, kernel), "x has a non-finite value");
    CHECK_THROWS(invalid_argument, median_bandwidth({x, bad}), "samples[1] has a non-finite value");
  }
}

TEST(bad_parameters_are_refused) {
  const Kernel kernel = Kernel::gaussian(1);
  const auto x = sample<double>(5, 2, 1);
  Matrix<double> out(5, 4);
  const std::vector<double> negative{1, 1, -1, 1, 1}, single{0, 0, 1, 0, 0}, two{1, 1};
  const std::vector<Index> order{0, 1, 2, 3, 5};
  CHECK(mmd2(x, x, kernel, {Estimator::biased, single, single}) < 1e-15);
  CHECK_THROWS(invalid_argument, Kernel::gaussian(0), "sigma");
  CHECK_THROWS(invalid_argument, Kernel::laplacian(std::nan("")), "sigma");
  CHECK_THROWS(invalid_argument, Kernel::matern(1, 2), "nu");
  CHECK_THROWS(invalid_argument, Kernel::rational_quadratic(1, -1), "alpha");
  CHECK_THROWS(invalid_argument, Kernel::polynomial(0, 1, 1), "degree");
  CHECK_THROWS(invalid_argument, Kernel::mixture({kernel}, {-1}), "weights");
  CHECK_THROWS(invalid_argument, mmd2(x, x, kernel.on({2})), "column 2");
  CHECK_THROWS(invalid_argument, mmd2(x, x, kernel.on({}, {1, 2, 3})), "scale has 3 entries");
  CHECK_THROWS(invalid_argument, mmd2(x, x, kernel, {Estimator::biased, negative, {}}), "x_weights");
  CHECK_THROWS(invalid_argument, mmd2(x, x, kernel, {Estimator::unbiased, {}, single}), "at least 2 rows");
  CHECK_THROWS(invalid_argument, mmd2(x, x, kernel, {Estimator::biased, two, {}}), "each of 5 rows");
  CHECK_THROWS(invalid_argument, mmd2(x, x, kernel, {Estimator::linear, single, {}}), "no weights");
  CHECK_THROWS(invalid_argument, mmd2(x, x, kernel, estimate(Estimator::block, 6)), "block_size");
  CHECK_THROWS(invalid_argument, mmd2(x, x, kernel, {}, on_threads(-1)), "threads");
  CHECK_THROWS(invalid_argument, linear_terms(x, x, kernel, order), "row 5");
  CHECK_THROWS(invalid_argument, gram(x, kernel, out.out()), "out must have shape (5, 5)");
  CHECK_THROWS(invalid_argument, set_instruction_set("mmx"), "baseline");
}

TEST(overflow_is_an_error) {
  const auto x = sample<float>(700, 2, 1, Data::plain, 1e30);
  Matrix<float> out(700, 700);
  CHECK_THROWS(std::overflow_error, gram(x, x, Kernel::linear(), out.out(), on_threads(3)), "overflows");
  CHECK_THROWS(std::overflow_error, mmd2(x, x, Kernel::polynomial(9, 1, 1)), "overflows");
  CHECK_THROWS(std::overflow_error, mmd2(x, x, Kernel::polynomial(9, 1, 1), estimate(Estimator::linear)), "overflows");
}

}  // namespace test
