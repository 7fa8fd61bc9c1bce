// Landmarks, and an orthonormal basis of their embeddings (Nyström's method). With C the Cholesky factor of their Gram
// matrix plus a ridge, a row z has the coordinates f(z) = C^-1 k(landmarks, z), and k(z, z') - f(z).f(z') is the
// residual.
#pragma once

#include <cstdint>
#include <vector>

#include "credal_fast/groups.hpp"

namespace credal_fast::detail {

bool is_bounded(const Kernel& kernel);

// A copy of some rows of x and y, which are numbered through x and then y.
class PooledRows {
 public:
  PooledRows(MatrixView x, MatrixView y, const std::vector<Index>& numbers);
  MatrixView view() const;

 private:
  std::vector<float> floats_;
  std::vector<double> doubles_;
  Index rows_, columns_;
};

// Each row of a times each row of b, all of this length.
std::vector<double> dot_products(const std::vector<double>& a, const std::vector<double>& b, Index length,
                                 const Options& options);

struct Basis {
  // [group][landmark]: the sum of the rows' coordinates.
  std::vector<double> of_groups(const GroupedRows& rows, const Kernel& kernel, const Options& options) const;

  MatrixView landmarks;  // a view of the pilot's rows
  std::vector<double> inverse_factor;
  double residual_square = 0, residual_diagonal = 0;  // means between two rows, and of a row with itself
};

// Random pooled rows: a probe on which bases are judged, and then the landmarks. There must be enough for both.
class Pilot {
 public:
  static constexpr Index kProbeRows = 384, kMostLandmarks = 2048;

  Pilot(MatrixView x, MatrixView y, const Kernel& kernel, std::uint64_t seed, const Options& options);
  Basis basis(Index landmarks) const;

  // The mean square of the centred kernel between two rows, which sets the noise of the exact MMD².
  double square() const { return square_; }

 private:
  std::vector<double> wide_gram(MatrixView a, MatrixView b) const;

  const Kernel& kernel_;
  Options options_;
  PooledRows rows_;
  std::vector<double> gram_;
  double square_ = 0;
};

}  // namespace credal_fast::detail
