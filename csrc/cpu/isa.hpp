// The boundary between the portable engine and the tile kernels, which are compiled once per instruction set.
//
// Only plain structs and function pointers cross it. An inline function that both sides used would be compiled with
// different flags and kept once, so a baseline caller could end up in AVX code.
#pragma once

#include <cstdint>

#include "common/guard.hpp"
#include "credal_fast/views.hpp"

namespace credal_fast::detail {

// A tile of kernel values stays in cache between its computation and its reduction.
constexpr int kTileRows = 96;
constexpr int kTileColumns = 128;
// Packed rows are padded to a multiple of this, which every register tile's height divides.
constexpr int kRowMultiple = 24;
// The most packed values in one chain of additions. Shorter chains bound the rounding error more tightly.
constexpr int kLongestChain = 128;
// Between the rows of a tile, and of a packed chain. Not a power of two, so that the rows spread over the cache's sets.
constexpr int kStride = 144;
constexpr int kTileValues = kTileRows * kStride;

// How rows are mapped as they are packed: (x - centre) * multipliers. Without multipliers they are copied raw.
template <class T>
struct Frame {
  const T* centre;
  const T* multipliers;
  std::int64_t width;
  int chain;
};

// The packed rows and columns of one tile. An arithmetic's are void, and lie as it likes.
template <class T>
struct Operands {
  const T* rows;     // [chain][padded row][kStride]
  const T* columns;  // [register tile][feature][column in the register tile]
  int row_count, column_count;
  std::int64_t width;
  int chain;
};

struct Pair {
  std::uint8_t row, column;
};

// t = 2 u.v - |u|² - |v|², which is -s. Padding has a hugely negative entry among the minus_norms.
template <class T>
struct Expansion {
  Operands<void> operands;
  const T *row_minus_norms, *column_minus_norms;
  const T *row_scales, *column_scales;
  const T* limits;         // per column: a pair with t above this is suspect
  const T* largest_norms;  // per register tile's columns
  T unchecked_norm;        // columns with no larger norm have no suspects, and no t too low for the exponent
  int diagonal;            // pairs with column - row <= diagonal are left out
  Pair* suspects;          // receives the suspects, which are left out too
  int capacity;
};

enum class Sink {
  gaussian_sum,  // the sum of 2^t
  gaussian,      // the tile of 2^t; 0 where left out
  distance,      // the tile of s; huge where left out
};

struct Expanded {
  int suspects;  // -1 if they exceeded the capacity, and the result is void
  double sum;
};

// Where an arithmetic packs rows or columns.
template <class T>
struct Packing {
  void* values;
  T* minus_norms;  // -|u|² for each
  T* scales;       // for the arithmetic's own use: one per column, or 2 kTileRows for the rows of a tile
};

// What a thread's registers were set up for before an arithmetic took them over.
struct alignas(64) ThreadState {
  unsigned char bytes[64];
};

// One way to compute the expansion from input of type T: how rows are packed and multiplied, and the error that this
// makes. arithmetics.hpp lists them. The engine knows nothing of a layout but its size.
template <class T>
struct Arithmetic {
  const char* name;
  int narrowest;  // it does not pay on fewer features
  std::int64_t (*bytes_of_rows)(int count, std::int64_t width, int chain);
  // Columns from any multiple j of `register_columns` on start at j times this.
  std::int64_t (*bytes_per_column)(std::int64_t width);
  // It has one of these two. Either a guard judges each pair from its error in s. Or it is in bytes, and rounding.hpp
  // judges a whole computation from each row's -|u|² and step.
  ExpansionError (*error)(std::int64_t width, int chain);
  void (*measure)(const T* const* rows, int count, const Frame<T>& frame, T* minus_norms, T* steps);
  // Up to kTileRows rows, or kTileColumns columns. `position` is that of the first in its sample.
  void (*pack_rows)(const T* const* rows, int count, std::int64_t position, const Frame<T>& frame, Packing<T> to);
  void (*pack_columns)(const T* const* rows, int count, std::int64_t position, const Frame<T>& frame, Packing<T> to);
  Expanded (*expand)(Sink sink, const Expansion<T>& expansion, T* tile);

  // The rest may be absent.
  // Whether the CPU's instructions do what plain loops say that they do.
  bool (*matches_stand_in)() = nullptr;
  // A thread calls `expand` only between these two, and runs no foreign code there.
  void (*enter)(ThreadState& before) = nullptr;
  void (*leave)(const ThreadState& before) = nullptr;
};

// The bits of `count` label vectors, 32 rows of the sample to a word. The tile's first row starts a word.
struct TileLabels {
  const std::uint32_t* words;  // [word][vector]
  std::int64_t count;
  std::int64_t row, column;  // of the tile
  int diagonal;              // entries with column - row <= diagonal are 0, and may be skipped
};

// One stage's share of a gradient, with w the pairs' weights and k = weight * f(factor * s).
template <class T>
struct Derivative {
  const T* s;
  int rows, columns;
  const T* weights;
  int weight_step;       // between the rows of `weights`; 0 if one row serves all
  std::int64_t skipped;  // row i leaves out the column i + skipped
  bool accumulate;
  T* slopes;          // the tile of w dk/ds, set or added to
  double* values;     // per row: the sum of w k is added
  double* stretches;  // per row: the sum of w s dk/ds is added
};

// At most kTileColumns features of a frame. The pointers start at the first of them.
template <class T>
struct Features {
  std::int64_t first;
  int count;
  const T *centre, *multipliers;
};

// A tile is computed in register tiles. Kernels read and write its columns up to a multiple of `register_columns`.
template <class T>
struct TileKernels {
  int register_columns;

  Arithmetic<T> arithmetic;  // in T itself

  // Up to kTileColumns rows, for the kernels below.
  void (*pack_rows)(const T* const* rows, int count, const Frame<T>& frame, T* packed);
  void (*pack_columns)(const T* const* rows, int count, const Frame<T>& frame, T* packed);

  void (*dots)(const Operands<T>& operands, T* tile);
  // On raw values. `common` says that all multipliers equal the first.
  void (*differences)(Metric metric, const Operands<T>& operands, const T* multipliers, bool common, T* tile);
  // One pair's s, in float64.
  double (*pair)(Metric metric, const T* a, const T* b, const double* multipliers, std::int64_t width);

  // values = (accumulate ? values : 0) + the stage at s
  void (*profile)(const Stage& stage, const T* s, int rows, int columns, bool accumulate, T* values);

  // These add to `out`. Absent weights are ones. `step` is the distance between the rows of the matrix.
  void (*row_dots)(const T* tile, int rows, int columns, const T* weights, double* out);
  void (*column_dots)(const T* tile, int rows, int columns, const T* weights, double* out);
  void (*tile_times_matrix)(const T* tile, int rows, int columns, const T* matrix, int step, double* out,
                            std::int64_t out_stride);
  void (*label_forms)(const T* tile, int rows, int columns, const TileLabels& labels, double* out);
  // out[i][k] -= the sum over j of slopes(i, j) times m (a - b) (squared_l2) or sign(a - b) (l1), on raw values.
  void (*pull_differences)(Metric metric, const Operands<T>& operands, const T* multipliers, const T* slopes,
                           double* out, std::int64_t out_stride);

  double (*sum_of_squares)(const T* tile, int rows, int columns);
  void (*differentiate)(const Stage& stage, const Derivative<T>& derivative);

  // Maps these features of raw rows, and packs each feature as a column for `dots`.
  void (*pack_features)(const T* const* rows, int count, const Features<T>& features, T* packed);
  // From the tile of A u to the rows' gradients, as in form.hpp. Returns whether all are finite.
  bool (*finish_pull)(const T* const* rows, int count, const Features<T>& features, const double* slope_sums,
                      const T* products, bool accumulate, T* const* gradients);
};

struct InstructionSet {
  const char* name;
  TileKernels<float> float32;
  TileKernels<double> float64;
  // Rows of `width` contiguous values of a narrow type become rows of floats, one after another.
  void (*widen_rows)(ScalarType type, const void* const* rows, int count, std::int64_t width, float* out);
};

// The set for a computation that starts now.
const InstructionSet& use_instruction_set();

// For tests: the set that this thread last computed with, or "". Reading clears it, so callers cannot share a record.
const char* take_last_instruction_set();

}  // namespace credal_fast::detail
