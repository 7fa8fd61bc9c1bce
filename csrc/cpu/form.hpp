// A weighted sum of kernel values, F = Σ c_ij k(z_i, z_j), and its gradient by the rows, with each pair taken once.
//
// Let u be the centred rows times their multipliers m, and A the matrix of c_ij dk/ds, mirrored. Then
//
//   dF/dz_i = 2 m (u_i Σ_j A_ij - Σ_j A_ij u_j)
//
// The rows are cut into strips. For two strips, the engine's walk sums F and stores their block of A, and a matrix
// product then turns the block into gradients. One task owns each entry of those, so threads change no bit.
#pragma once

#include <functional>

#include "cpu/walk.hpp"

namespace credal_fast::detail {

// Whether a Form can take this kernel: one pass over all the columns, by the expansion.
template <class T>
bool suits_form(const Engine<T>& engine) {
  const Pass<T>& pass = engine.passes[0];
  return engine.passes.size() == 1 && pass.route == Route::expansion && pass.columns.empty();
}

// The rows [first, first + count).
struct Range {
  Index first, count;
};

template <class T>
class Form final : Reduction<T> {
 public:
  // Fills a tile with the c_ij of a place among the rows z.
  using Coefficients = std::function<void(const Place& place, T* tile, T* scratch)>;

  struct Problem {
    const Rows& z;
    Coefficients coefficients;
    T* const* gradients;     // where each row's is written, or null for a row that needs none
    Index scratch_size = 0;  // what `coefficients` needs
  };

  // Advances the run by one per pair.
  Form(const Engine<T>& engine, Run& run) : engine_(engine), run_(run), walker_(engine, run) {}

  // These sum over the pairs i < j, or over those with i < split <= j. They return false, with the results void, for
  // rows or gradients that are not finite, or rows so far from their centre that the product would lose their digits.
  bool sum_above_diagonal(const Problem& problem) { return sum(problem, 0); }
  bool sum_across(const Problem& problem, Index split) { return sum(problem, split); }

  // For each row i, the sum over its pairs.
  const std::vector<double>& row_values() const { return row_values_; }
  // dF by the logarithm of each term's sigma.
  const std::vector<double>& log_sigmas() const { return log_sigmas_; }

 private:
  // A block of A, laid out as the packed rows of one tile after another.
  struct Slopes {
    void shape(Index row_count, Index column_count);
    T* at(Index row, Index column) const;

    Index rows, columns;
    Buffer<T> values;
    std::vector<double> sums;  // of each row
  };
  // The gradients of the rows `near`, from their pairs with the rows `far`.
  struct Pull {
    const Slopes& slopes;
    Range near, far;
    bool accumulate;
  };

  bool sum(const Problem& problem, Index split);
  bool add_block(Range rows, Range columns, bool rows_have_gradients, bool columns_have_gradients);
  bool needs_gradients(Range rows) const;
  void store(const Place& place, const T* tile);
  void pull(std::initializer_list<Pull> pulls);
  void pull_part(const Pull& pull, Index feature, Range part, Buffer<T>& scratch);

  Index partial_size() const override;
  double cycles_per_pair() const override { return 3; }
  void add(TileMaker<T>& maker, const Place& place, const Task& task, double* partial) override;
  void commit(const Task& task, const double* partial) override;

  const Engine<T>& engine_;
  Run& run_;
  Walker<T> walker_;
  Columns<T> packed_;
  const Problem* problem_ = nullptr;
  std::vector<const T*> starts_;  // of the rows z
  std::vector<double> row_values_, log_sigmas_;
  std::vector<Buffer<T>> scratch_;  // per worker

  // The block in hand. On the diagonal, `forward_` is its own mirror.
  Range rows_{}, columns_{};
  Slopes forward_, mirrored_;
  Slopes* mirror_ = nullptr;  // null if no gradient needs the block
  std::atomic<bool> is_trusted_{true};
};

}  // namespace credal_fast::detail
