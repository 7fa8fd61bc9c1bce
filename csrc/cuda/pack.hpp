// Samples, packed: the rows of one tile after another, each feature by feature and padded with zeros. The tile engine
// can then stage them with aligned 16-byte copies and no bounds checks, whatever their type, strides, order or columns.
#pragma once

#include "cuda/plan.hpp"

namespace credal_fast::cuda {

constexpr int kChain = 128;           // features that are summed before the sum is set aside
constexpr int kMmaDepth = 16;         // features that one tensor-core instruction takes
constexpr float kOutOfRange = 2e30f;  // in place of the norm of a row that float16 cannot hold

// `batches` runs of `rows` rows, in the given order. Each batch of x is paired with the same batch of y.
struct Sample {
  MatrixView view;
  const Index* order;
  Index batches, rows;

  static Sample whole(const MatrixView& view) { return {view, nullptr, 1, view.rows()}; }
};

struct PackedRows {
  const void* raw;  // [tile][feature][row], in the engine's type
  // Null unless the tensor cores are in use:
  const float* centred;     // as large, but centred, scaled and split into float16 pairs; padded to whole instructions
  const float* norms;       // [tile][row]: the squared norms of those rows
  const float* least_safe;  // [tile][row]: the least s that the guard accepts, or -infinity if it accepts all
  Index rows, count;        // rows and tiles in each batch
};

struct Operands {
  PackedRows x, y;
  Index batches;
  int centred_width;
  float dot_factor;  // -2 over the square of the scale that the split values carry
  bool symmetric;    // y is x, and only the tiles on and above the diagonal are visited
};

// A null y stands for x, with symmetry.
Operands pack(Run& run, const Prepared& plan, const Sample& x, const Sample* y, int tile, bool may_expand);

}  // namespace credal_fast::cuda
