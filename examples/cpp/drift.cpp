// Compares two normal samples whose means differ by 1 in one of 8 columns.
#include <cmath>
#include <credal_fast/credal_fast.hpp>
#include <iostream>
#include <random>

namespace cf = credal_fast;

int main() {
  constexpr cf::Index kRows = 2000, kColumns = 8;
  std::mt19937 random(0);
  std::normal_distribution<float> normal;
  std::vector<float> source(kRows * kColumns), target(kRows * kColumns);
  for (float& value : source) value = normal(random);
  for (float& value : target) value = normal(random);
  for (cf::Index i = 0; i < kRows; ++i) target[i * kColumns] += 1;

  const cf::MatrixView x(source.data(), kRows, kColumns), y(target.data(), kRows, kColumns);
  const double sigma = cf::median_bandwidth({x, y});
  const cf::Kernel kernel = cf::Kernel::gaussian(sigma);
  const double widening = 1 + 2 / (sigma * sigma);
  const double population = 2 * std::pow(widening, -kColumns / 2.0) * (1 - std::exp(-0.5 / (sigma * sigma * widening)));
  std::cout << "estimate " << cf::mmd2(x, y, kernel) << "\npopulation " << population << "\npvalue "
            << cf::permutation_test(x, y, kernel).pvalue << "\n";

  target[7 * kColumns] = NAN;
  try {
    cf::mmd2(x, y, kernel);
  } catch (const std::invalid_argument& error) {
    std::cout << "refused " << error.what() << "\n";
  }
}
