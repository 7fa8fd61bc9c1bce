#include <algorithm>

#include "check.hpp"
#include "cpu/labels.hpp"
#include "oracle.hpp"

namespace test {
namespace {

template <class T>
void check_label_sums() {
  constexpr Index kRows = 141, kCount = 1030;
  const auto z = sample<T>(kRows, 4, 1);
  const std::vector<Kernel> kernels{Kernel::gaussian(2), Kernel::laplacian(5), Kernel::gaussian(1)};
  const std::vector<std::uint32_t> labels = detail::random_labels(kRows, 60, kCount, 3, {});
  const detail::LabelSums sums = detail::label_sums(z, Kernel::mixture(kernels), true, labels, {});
  for (Index k = 0; k < 3; ++k) {
    const Matrix<double> gram = oracle_gram(kernels[k], z, z);
    for (Index b : {0, 1, 1023, 1024, 1029}) {
      const auto bit = [&](Index i) { return labels[i / 32 * kCount + b] >> i % 32 & 1; };
      double ones = 0, within = 0, marginal = 0;
      for (Index i = 0; i < kRows; ++i) {
        ones += bit(i);
        for (Index j = 0; j < kRows; ++j) {
          marginal += i != j && bit(i) ? gram(i, j) / 3 : 0;
          within += i != j && bit(i) && bit(j) ? gram(i, j) / 3 : 0;
        }
      }
      CHECK(ones == 60);
      CHECK_NEAR(sums.within[k * kCount + b], within, kMmdTolerance<T> * within);
      CHECK_NEAR(sums.marginal[k * kCount + b], marginal, kMmdTolerance<T> * marginal);
    }
  }
}

}  // namespace

TEST(label_sums_match_the_oracle) {
  check_label_sums<float>();
  check_label_sums<double>();
}

TEST(the_permutation_test_is_consistent) {
  const auto x = sample<float>(110, 3, 1), y = sample<float>(45, 3, 2);
  const Kernel kernel = Kernel::gaussian(2);
  const PermutationTest result = permutation_test(x, y, kernel, {199, 0.05, 7}, on_threads(1));
  std::vector<double> null = result.null_distribution;
  CHECK(null == permutation_test(y, x, kernel, {199, 0.05, 7}, on_threads(3)).null_distribution);
  CHECK_NEAR(result.statistic, oracle_mmd2(kernel, x, y), 1e-6);
  std::sort(null.begin(), null.end());
  const auto reached = static_cast<double>(null.end() - std::lower_bound(null.begin(), null.end(), result.statistic));
  CHECK(result.pvalue == (1 + reached) / 200);
  CHECK_NEAR(result.threshold, null[189], 1e-6);
  CHECK(result.reject == (result.statistic > result.threshold));
  CHECK(std::isinf(permutation_test(x, y, kernel, {9, 0.05, 7}).threshold));
  CHECK_THROWS(std::invalid_argument, permutation_test(x, y, kernel, {0, 0.05, 7}), "permutations");
  CHECK_THROWS(std::invalid_argument, permutation_test(x, y, kernel, {9, 1, 7}), "alpha");
}

TEST(pvalues_are_never_zero_and_count_ties) {
  Matrix<float> x(100, 1), y(100, 1);
  x(3, 0) = 8;
  CHECK(permutation_test(x, y, Kernel::gaussian(3), {99}).pvalue == 1);
  for (Index i = 0; i < 100; ++i) y(i, 0) = 1000;
  CHECK(permutation_test(x, y, Kernel::gaussian(3), {99}).pvalue == 0.01);
}

}  // namespace test
