#include "credal_fast/kernel.hpp"

#include <cmath>
#include <numeric>

#include "common/families.hpp"

namespace credal_fast {
namespace {

using detail::is_positive;
using detail::require;

// Within these limits a length and its reciprocal are normal numbers, with room for every digit of a difference.
void require_length(double length) {
  require(length >= 1e-280 && length <= 1e280, "sigma times scale must lie between 1e-280 and 1e280, got ", length);
}

void check(const Kernel::Term& term) {
  require(is_positive(term.weight), "a term's weight must be positive and finite, got ", term.weight);
  require(is_positive(term.sigma), "sigma must be positive and finite, got ", term.sigma);
  if (term.scale.empty()) require_length(term.sigma);
  for (double scale : term.scale) {
    require(is_positive(scale), "scale must be positive and finite, got ", scale);
    require_length(term.sigma * scale);
  }
  for (Index column : term.columns) require(column >= 0, "columns must not be negative, got ", column);
  require(term.columns.empty() || term.scale.empty() || term.columns.size() == term.scale.size(), "scale has ",
          term.scale.size(), " entries for ", term.columns.size(), " columns");
  detail::rules_of(term).check(term);
}

Kernel single(Kernel::Family family, double sigma, double shape = 0, double gamma = 1, double coef0 = 0) {
  return Kernel({Kernel::Term{family, 1, sigma, shape, gamma, coef0, {}, {}}});
}

// The entries of `values` at `picks`. Either being empty means that it selects or changes nothing.
template <class T>
std::vector<T> pick(const std::vector<T>& values, const std::vector<Index>& picks) {
  if (values.empty() || picks.empty()) return values;
  std::vector<T> picked;
  for (Index i : picks) {
    require(i < static_cast<Index>(values.size()), "the kernel uses column ", i, " of only ", values.size());
    picked.push_back(values[i]);
  }
  return picked;
}

}  // namespace

Kernel::Kernel(std::vector<Term> terms) : terms_(std::move(terms)) {
  require(!terms_.empty(), "a kernel needs at least one term");
  for (const Term& term : terms_) check(term);
}

Kernel Kernel::gaussian(double sigma) { return single(Family::gaussian, sigma); }
Kernel Kernel::laplacian(double sigma) { return single(Family::laplacian, sigma); }
Kernel Kernel::matern(double sigma, double nu) { return single(Family::matern, sigma, nu); }
Kernel Kernel::rational_quadratic(double sigma, double alpha) {
  return single(Family::rational_quadratic, sigma, alpha);
}
Kernel Kernel::energy() { return single(Family::energy, 1); }
Kernel Kernel::linear() { return polynomial(1, 1, 0); }
Kernel Kernel::polynomial(int degree, double gamma, double coef0) {
  return single(Family::polynomial, 1, degree, gamma, coef0);
}

Kernel Kernel::mixture(const std::vector<Kernel>& kernels, const std::vector<double>& weights) {
  require(!kernels.empty(), "kernels must not be empty");
  const std::vector<double> shares = weights.empty() ? std::vector<double>(kernels.size(), 1.0) : weights;
  require(shares.size() == kernels.size(), "weights has ", shares.size(), " entries for ", kernels.size(), " kernels");
  for (double share : shares) require(share >= 0, "weights must not be negative or NaN, got ", share);
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  require(is_positive(total), "weights must have a positive, finite sum, got ", total);
  std::vector<Term> terms;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    for (Term term : kernels[i].terms()) {
      term.weight *= shares[i] / total;
      if (term.weight > 0) terms.push_back(std::move(term));
    }
  }
  return Kernel(std::move(terms));
}

Kernel Kernel::on(const std::vector<Index>& columns, const std::vector<double>& scale) const {
  require(columns.empty() || scale.empty() || columns.size() == scale.size(), "scale has ", scale.size(),
          " entries for ", columns.size(), " columns");
  std::vector<Term> terms = terms_;
  for (Term& term : terms) {
    const std::vector<double> outer = pick(scale, term.columns);
    if (term.scale.empty()) {
      term.scale = outer;
    } else if (!outer.empty()) {
      require(outer.size() == term.scale.size(), "scale has ", outer.size(), " entries for a kernel on ",
              term.scale.size(), " columns");
      for (std::size_t k = 0; k < outer.size(); ++k) term.scale[k] *= outer[k];
    }
    if (!columns.empty()) term.columns = pick(columns, term.columns);
  }
  return Kernel(std::move(terms));
}

}  // namespace credal_fast
