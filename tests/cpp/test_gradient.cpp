// Gradients against central differences of the oracle.
#include "check.hpp"
#include "cpu/gradient.hpp"
#include "oracle.hpp"

namespace test {
namespace {

template <class T>
void check_gradient(const Kernel& kernel, Index d, Data data) {
  constexpr double kStep = 1.0 / (1 << 17);  // exact next to the clusters' offset
  const auto x = sample<T>(131, d, 1, data);
  const std::vector<double> weights = sample<double>(131, 1, 2).values;
  const detail::Gradient got = detail::gradient(x, x, true, kernel, weights, {});
  for (Index i : {0, 97, 130}) {
    const auto value = [&](double move, double stretch) {
      Matrix<double> row(1, d);
      for (Index k = 0; k < d; ++k) row(0, k) = x(i, k) + (k == d - 1 ? move : 0);
      std::vector<Kernel::Term> terms = kernel.terms();
      if (terms[0].family != Kernel::Family::energy) terms[0].sigma *= std::exp(stretch);
      const Matrix<double> gram = oracle_gram(Kernel(terms), row, x);
      double sum = 0;
      for (Index j = 0; j < x.rows; ++j) sum += j == i ? 0 : weights[j] * gram(0, j);
      return sum;
    };
    const double tolerance = sizeof(T) == 4 ? 2e-5 : 2e-7;
    CHECK_NEAR(got.values[i], value(0, 0), tolerance * (1 + std::abs(value(0, 0))));
    CHECK_NEAR(got.rows[i * d + d - 1], (value(kStep, 0) - value(-kStep, 0)) / (2 * kStep), tolerance);
    CHECK_NEAR(got.log_sigmas[i * kernel.terms().size()], (value(0, kStep) - value(0, -kStep)) / (2 * kStep),
               tolerance);
  }
}

}  // namespace

TEST(gradients_match_central_differences) {
  for (Index d : {3, 133}) {
    const double sigma = std::sqrt(d);
    const Kernel both = Kernel::mixture({Kernel::matern(sigma, 2.5), Kernel::rational_quadratic(sigma, 2).on({d - 1})});
    int number = 0;
    for (const Kernel& kernel :
         {Kernel::gaussian(sigma), Kernel::laplacian(sigma * sigma), Kernel::matern(sigma, 0.5), both}) {
      context = join("d = ", d, ", kernel ", number++);
      check_gradient<float>(kernel, d, Data::plain);
      check_gradient<float>(kernel, d, Data::clustered);
      check_gradient<double>(kernel, d, Data::plain);
    }
  }
  check_gradient<double>(Kernel::energy(), 11, Data::plain);
  check_gradient<double>(Kernel::polynomial(3, 0.1, 1), 11, Data::plain);
}

}  // namespace test
