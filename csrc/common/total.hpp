#pragma once

#include <cmath>

#include "common/checks.hpp"

namespace credal_fast::detail {

// Neumaier's compensated sum: millions of similar terms do not drift.
class Total {
 public:
  void add(double term) {
    const double next = sum_ + term;
    lost_ += std::abs(sum_) >= std::abs(term) ? (sum_ - next) + term : (term - next) + sum_;
    sum_ = next;
  }
  double value() const { return sum_ + lost_; }

 private:
  double sum_ = 0, lost_ = 0;
};

inline double checked_finite(double value) {
  if (!std::isfinite(value)) throw_overflow();
  return value;
}

}  // namespace credal_fast::detail
