// Tiles of kernel values, computed by the fastest route that keeps the accuracy promise.
#pragma once

#include "cpu/columns.hpp"

namespace credal_fast::detail {

// Where a tile lies in the Gram matrix.
struct Place {
  Index row, column;
  int rows, columns;
  int diagonal;  // entries (i, j) of the tile with j - i <= diagonal are left out, and read as 0
};

// The rows of a tile, as one arithmetic has packed them.
template <class T>
struct PackedRows {
  Buffer<char> values;
  T minus_norms[kTileRows], scales[2 * kTileRows];
  T largest_norm, unchecked_norm;
};

// One thread's scratch memory.
template <class T>
class TileMaker {
 public:
  explicit TileMaker(const Engine<T>& engine);

  // Packs the rows of the next tiles, which will meet these columns.
  void set_rows(const Rows& x, Index first, int count, const Columns<T>& columns);

  // In bytes, packing takes as long as many tiles, so tasks share it. The first packs the rows that were set. The
  // second sets such rows, for values() and sum() and their steps.
  void pack_bytes(PackedRows<T>& packed) const { pack_tier(0, 0, packed); }
  void set_bytes(const PackedRows<T>& packed, const Columns<T>& columns);

  // Rows are kStride apart, and padded with zeros to whole register tiles. Valid until the next call.
  const T* values(const Place& place);
  double sum(const Place& place);

  // The steps of values(), for a reduction that needs the stages apart.
  struct MetricTile {
    const T* s;
    bool centred;  // the centred rows served for every pair, so they would serve for a gradient too
  };
  MetricTile metric_values(std::size_t pass, const Place& place);
  const T* stage_values(const Stage& stage, const T* s, const Place& place);
  // Sets the entries that are left out, and the padding, to 0.
  const T* clear_left_out(const Place& place, T* values) const;

  // The tile's rows and columns without centring: packed, and as they were fetched.
  Operands<T> raw_operands(std::size_t pass, const Place& place);
  const T* raw_row(std::size_t pass, int i) const { return rows_[pass].raw[i]; }
  void fetch_columns(std::size_t pass, const Place& place, const T** columns);
  const T* centre(std::size_t pass) const { return columns_->packed(pass).centre.data(); }

  // A reduction's own memory on this thread.
  Buffer<T>& scratch() { return scratch_; }

  const TileKernels<T>& kernels() const { return engine_.kernels(); }

 private:
  struct TierRows {
    PackedRows<T> storage;
    const PackedRows<T>* packed;  // null until the arithmetic first needs them
    int tiles_to_skip;            // before this arithmetic is tried again
  };
  struct PassRows {
    const T* raw[kTileRows];
    Buffer<T> fetched, packed;  // packed for dot products or differences
    bool is_packed;
    std::vector<TierRows> tiers;
  };

  const T* packed_rows(std::size_t pass, const Frame<T>& frame);
  Operands<T> operands(std::size_t pass, const Place& place);
  void pack_tier(std::size_t pass, std::size_t tier, PackedRows<T>& rows) const;
  Expanded expand_in(std::size_t tier, std::size_t pass, Sink sink, const Place& place, T* tile);
  Expanded expand(std::size_t pass, Sink sink, const Place& place, T* tile);
  double exact(std::size_t pass, const Place& place, Pair pair);
  bool fill_metric(std::size_t pass, const Place& place, T* tile);
  const T* staged_values(const Place& place);

  const Engine<T>& engine_;
  const Columns<T>* columns_ = nullptr;
  Index position_ = 0;
  int row_count_ = 0;
  std::vector<PassRows> rows_;
  Buffer<T> metric_tile_, value_tile_, fetched_columns_, raw_columns_, scratch_;
  Buffer<Pair> suspects_;
};

}  // namespace credal_fast::detail
