// Prints seeded results that Python must reproduce: the C++ API assembles its own, from the same primitives.
#include <credal_fast/credal_fast.hpp>
#include <cstdio>
#include <cstdlib>

using namespace credal_fast;

// The argument is the number of distinct values in the data. Few of them make the splits tie.
int main(int, char** argv) {
  const Index levels = std::atoi(argv[1]);
  std::vector<float> values(1500 * 2);
  for (Index i = 0; i < 1500 * 2; ++i) values[i] = static_cast<float>(i * i % 10007 % levels) / 1024;
  const MatrixView x(values.data(), 780, 2), y(values.data() + 780 * 2, 720, 2);
  const double sigma = median_bandwidth({x, y}, {Distance::euclidean, 1000, 5});
  const Kernel kernel = Kernel::gaussian(sigma);
  const PermutationTest test = permutation_test(x, y, kernel, {99, 0.1, 5});
  const auto paired = [&](Estimator estimator) { return mmd2(x, y, kernel, {estimator, {}, {}, 0, true, 5}); };
  std::vector<double> results{
      sigma, paired(Estimator::linear), paired(Estimator::block), test.statistic, test.pvalue, test.threshold};
  results.insert(results.end(), test.null_distribution.begin(), test.null_distribution.end());
  for (double value : results) std::printf("%.17g\n", value);
}
