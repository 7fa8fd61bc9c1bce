#include "check.hpp"
#include "oracle.hpp"

namespace test {
namespace {

// Rows that take few values, so that their exact MMD² follows from how often each occurs.
struct Lattice {
  static constexpr Index kValues = 300;

  Lattice(Index count, Index stride, Index skew) : rows(count, 2), counts(kValues) {
    for (Index i = 0; i < count; ++i) {
      const Index value = i % skew == 0 ? i % 40 : i * stride % kValues;
      for (Index k = 0; k < 2; ++k) rows(i, k) = values(value, k);
      ++counts[value];
    }
  }

  double pair_sum(const Matrix<double>& gram, const Lattice& other) const {
    double total = 0;
    for (Index a = 0; a < kValues; ++a) {
      for (Index b = 0; b < kValues; ++b) total += counts[a] * other.counts[b] * gram(a, b);
    }
    return total;
  }

  Matrix<float> values = sample<float>(kValues, 2, 1), rows;
  std::vector<double> counts;
};

double exact_mmd2(const Kernel& kernel, const Lattice& x, const Lattice& y, double m, double n) {
  const Matrix<double> gram = oracle_gram(kernel, x.values, x.values);
  return (x.pair_sum(gram, x) - m) / (m * (m - 1)) + (y.pair_sum(gram, y) - n) / (n * (n - 1)) -
         2 * x.pair_sum(gram, y) / (m * n);
}

}  // namespace

TEST(the_landmark_estimate_is_within_its_error) {
  const Kernel kernel = Kernel::gaussian(1);
  for (Index m : {16000, 500}) {
    const Lattice x(m, 7, 1000), y(40000, 11, 5);
    const LandmarkMmd result = landmark_mmd2(x.rows, y.rows, kernel, {1e-4, 3}, on_threads(2));
    CHECK(result.landmarks > 0 && result.standard_error > 0 && result.standard_error <= 1e-4);
    CHECK_NEAR(result.mmd2, exact_mmd2(kernel, x, y, static_cast<double>(m), 40000), 3 * result.standard_error);
  }
}

TEST(small_samples_get_the_exact_sum) {
  const auto x = sample<float>(110, 3, 1), y = sample<float>(45, 3, 2);
  const LandmarkMmd result = landmark_mmd2(x, y, Kernel::gaussian(2));
  CHECK(result.landmarks == 0 && result.standard_error == 0);
  CHECK_NEAR(result.mmd2, oracle_mmd2(Kernel::gaussian(2), x, y), 1e-6);
}

TEST(the_landmark_test_ranks_the_projected_statistic) {
  const Kernel kernel = Kernel::gaussian(1);
  const Lattice x(2500, 7, 1000), y(2000, 11, 2), few(20, 1, 1000);
  const LandmarkTest result = landmark_test(x.rows, y.rows, kernel, {99, 0.05, 1});
  CHECK(result.pvalue == 0.01 && result.unseen < 0.01);
  CHECK_NEAR(result.statistic, exact_mmd2(kernel, x, y, 2500, 2000), 1e-5);
  const Lattice many(4200, 7, 1000);
  CHECK_NEAR(landmark_test(many.rows, few.rows, kernel, {19}).statistic, exact_mmd2(kernel, many, few, 4200, 20), 1e-3);
  CHECK_THROWS(std::invalid_argument, landmark_test(x.rows, y.rows, Kernel::energy()), "energy");
  CHECK_THROWS(std::invalid_argument, landmark_test(x.rows, y.rows, kernel, {99, 0.05, 1, kSingleRows}), "bins");
}

}  // namespace test
