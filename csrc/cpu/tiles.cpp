#include "cpu/tiles.hpp"

#include <cmath>
#include <numeric>
#include <utility>

namespace credal_fast::detail {
namespace {

// Where the expansion failed, as in tight clusters far apart, the neighbouring tiles are likely to fail too.
constexpr int kTilesSkippedAfterFailure = 7;
constexpr int kNeverExpand = 1 << 30;

// As many suspects as cost what the tile's differences would, at about 80 + 0.7 d cycles each.
int suspect_capacity(const Place& place, Index width) {
  const auto d = static_cast<double>(width);
  return 4 + static_cast<int>(place.rows * place.columns * (0.6 + d / 12) / (80 + 0.7 * d));
}

}  // namespace

template <class T>
TileMaker<T>::TileMaker(const Engine<T>& engine) : engine_(engine), rows_(engine.passes.size()) {}

template <class T>
void TileMaker<T>::set_rows(const Rows& x, Index first, int count, const Columns<T>& columns) {
  columns_ = &columns;
  for (std::size_t p = 0; p < rows_.size(); ++p) {
    const Pass<T>& pass = engine_.passes[p];
    PassRows& rows = rows_[p];
    const bool expands = pass.route == Route::expansion;
    x.fetch(pass, first, count, rows.raw, rows.fetched);
    T* packed = rows.packed.reserve(pass.packed_size(count));
    kernels().pack_rows(rows.raw, count, pass.frame(columns.packed(p).centre.data()), T(expands ? 2 : 1), packed,
                        expands ? rows.minus_norms : nullptr);
    if (!expands) continue;
    // s <= (|u| + |v|)², which has to stay within the exponent's range for the unclamped exponential.
    const T largest = largest_norm(rows.minus_norms, count);
    const T reach = std::sqrt(T(sizeof(T) == 4 ? 125 : 1020)) - std::sqrt(largest);
    rows.unchecked_norm = reach > 0 ? std::min(reach * reach, static_cast<T>(pass.guard.safe_norm)) : T(-1);
    rows.has_packed_raw = false;
    rows.tiles_to_skip = largest <= kLargestNorm<T> ? 0 : kNeverExpand;
  }
}

template <class T>
Operands<T> TileMaker<T>::operands(std::size_t p, const Place& place) const {
  const Pass<T>& pass = engine_.passes[p];
  const T* columns = columns_->packed(p).values.data() + (place.column - columns_->first()) * pass.width();
  return {rows_[p].packed.data(), columns, place.rows, place.columns, pass.width(), pass.chain};
}

template <class T>
Expanded TileMaker<T>::expand(std::size_t p, Sink sink, const Place& place, T* tile) {
  constexpr Expanded kFailed{-1, 0};
  const Pass<T>& pass = engine_.passes[p];
  PassRows& rows = rows_[p];
  if (pass.route != Route::expansion || rows.tiles_to_skip > 0) return kFailed;
  const auto& packed = columns_->packed(p);
  const Index j = place.column - columns_->first();
  const T* largest_norms = packed.largest_norms.data() + j / kernels().register_columns;
  const int capacity = suspect_capacity(place, pass.width());
  Expanded result = kFailed;
  if (*std::max_element(largest_norms, largest_norms + ceil_div(place.columns, kernels().register_columns)) <=
      kLargestNorm<T>) {
    result =
        kernels().expand(sink,
                         {operands(p, place), rows.minus_norms, packed.minus_norms.data() + j, packed.limits.data() + j,
                          largest_norms, rows.unchecked_norm, place.diagonal, suspects_.reserve(capacity), capacity},
                         tile);
  }
  if (result.suspects < 0) rows.tiles_to_skip = 1 + kTilesSkippedAfterFailure;
  for (int n = 0; n < result.suspects; ++n) {
    const Pair pair = suspects_.data()[n];
    const double s = exact(p, place, pair);
    if (sink == Sink::gaussian_sum) {
      result.sum += std::exp2(-s);
    } else {
      tile[pair.row * kStride + pair.column] = static_cast<T>(sink == Sink::gaussian ? std::exp2(-s) : s);
    }
  }
  return result;
}

template <class T>
double TileMaker<T>::exact(std::size_t p, const Place& place, Pair pair) {
  const Pass<T>& pass = engine_.passes[p];
  const T* column;
  columns_->rows().fetch(pass, place.column - columns_->first() + pair.column, 1, &column, fetched_columns_);
  return kernels().pair(pass.metric, rows_[p].raw[pair.row], column, pass.multipliers.data(), pass.width());
}

template <class T>
void TileMaker<T>::fetch_columns(std::size_t p, const Place& place, const T** columns) {
  columns_->rows().fetch(engine_.passes[p], place.column - columns_->first(), place.columns, columns, fetched_columns_);
}

template <class T>
Operands<T> TileMaker<T>::raw_operands(std::size_t p, const Place& place) {
  const Pass<T>& pass = engine_.passes[p];
  PassRows& rows = rows_[p];
  Operands<T> raw = operands(p, place);
  if (pass.route == Route::differences) return raw;
  // What is packed is centred, and has lost the digits that are needed here.
  raw.rows = rows.packed_raw.reserve(pass.packed_size(place.rows));
  if (!std::exchange(rows.has_packed_raw, true)) {
    kernels().pack_rows(rows.raw, place.rows, pass.raw_frame(), T(1), rows.packed_raw.data(), nullptr);
  }
  const T* columns[kTileColumns];
  fetch_columns(p, place, columns);
  raw.columns = raw_columns_.reserve(round_up(place.columns, kernels().register_columns) * pass.width());
  kernels().pack_columns(columns, place.columns, pass.raw_frame(), raw_columns_.data(), nullptr);
  return raw;
}

// Returns MetricTile::centred.
template <class T>
bool TileMaker<T>::fill_metric(std::size_t p, const Place& place, T* tile) {
  const Pass<T>& pass = engine_.passes[p];
  if (pass.route == Route::dots) {
    kernels().dots(operands(p, place), tile);
    return true;
  }
  if (const int suspects = expand(p, Sink::distance, place, tile).suspects; suspects >= 0) return suspects == 0;
  if (pass.route == Route::expansion) --rows_[p].tiles_to_skip;
  kernels().differences(pass.metric, raw_operands(p, place), pass.typed_multipliers.data(), pass.common_multiplier,
                        tile);
  return false;
}

template <class T>
typename TileMaker<T>::MetricTile TileMaker<T>::metric_values(std::size_t p, const Place& place) {
  T* s = metric_tile_.reserve(kTileValues);
  return {s, fill_metric(p, place, s)};
}

template <class T>
const T* TileMaker<T>::clear_left_out(const Place& place, T* values) const {
  const auto padded = static_cast<int>(round_up(place.columns, kernels().register_columns));
  if (padded > place.columns || place.rows + place.diagonal > 0) {
    for (int i = 0; i < place.rows; ++i) {
      T* row = values + i * kStride;
      std::fill(row, row + std::clamp(i + place.diagonal + 1, 0, padded), T(0));
      std::fill(row + place.columns, row + padded, T(0));
    }
  }
  return values;
}

template <class T>
const T* TileMaker<T>::stage_values(const Stage& stage, const T* s, const Place& place) {
  T* values = value_tile_.reserve(kTileValues);
  kernels().profile(stage, s, place.rows, place.columns, false, values);
  return clear_left_out(place, values);
}

// Metric, then profiles, each over the whole tile.
template <class T>
const T* TileMaker<T>::staged_values(const Place& place) {
  T* values = value_tile_.reserve(kTileValues);
  const bool in_place = rows_.size() == 1 && engine_.passes[0].stages.size() == 1;
  T* s = in_place ? values : metric_tile_.reserve(kTileValues);
  bool accumulate = false;
  for (std::size_t p = 0; p < rows_.size(); ++p) {
    fill_metric(p, place, s);
    for (const Stage& stage : engine_.passes[p].stages) {
      kernels().profile(stage, s, place.rows, place.columns, std::exchange(accumulate, true), values);
    }
  }
  return clear_left_out(place, values);
}

template <class T>
const T* TileMaker<T>::values(const Place& place) {
  T* values = value_tile_.reserve(kTileValues);
  return engine_.fused && expand(0, Sink::gaussian, place, values).suspects >= 0 ? values : staged_values(place);
}

template <class T>
double TileMaker<T>::sum(const Place& place) {
  if (engine_.fused) {
    const Expanded result = expand(0, Sink::gaussian_sum, place, value_tile_.reserve(kTileValues));
    if (result.suspects >= 0) return result.sum;
  }
  double sums[kTileRows] = {};
  kernels().row_dots(staged_values(place), place.rows, place.columns, nullptr, sums);
  return std::accumulate(sums, sums + place.rows, 0.0);
}

template class TileMaker<float>;
template class TileMaker<double>;

}  // namespace credal_fast::detail
