#include "cpu/form.hpp"

namespace credal_fast::detail {
namespace {

// A block of A and its mirror stay in the last-level cache, and a tile's width of a strip's features in the second.
constexpr Index kLongestStrip = 768;
// The product's error grows with |u|, where a distance's grows with |u|². At this multiple of the guard's safe norm it
// is a tenth of the promise, relative to the largest gradient that a row can have.
constexpr double kProductNormShare = 256;

// A partial result holds the sums of A's columns, then those of its rows, the rows' values, and a column for each term.
constexpr Index kRowSums = kLongestStrip, kValues = kRowSums + kTileRows, kStretches = kValues + kTileRows;

std::vector<Range> strips(Index first, Index end) {
  const Index count = end - first;
  const Index length = std::min(round_up(ceil_div(count, ceil_div(count, kLongestStrip)), kTileRows), kLongestStrip);
  std::vector<Range> all;
  for (; first < end; first += length) all.push_back({first, std::min(length, end - first)});
  return all;
}

Index chain_end(Index column) { return (column / kLongestChain + 1) * kLongestChain; }

}  // namespace

template <class T>
void Form<T>::Slopes::shape(Index row_count, Index column_count) {
  rows = row_count;
  columns = column_count;
  values.reserve(round_up(rows, kRowMultiple) * ceil_div(columns, kLongestChain) * kStride);
  sums.assign(rows, 0);
}

template <class T>
T* Form<T>::Slopes::at(Index row, Index column) const {
  const Index top = row / kTileRows * kTileRows,
              height = round_up(std::min<Index>(kTileRows, rows - top), kRowMultiple);
  const Index line = top * ceil_div(columns, kLongestChain) + column / kLongestChain * height + (row - top);
  return values.data() + line * kStride + column % kLongestChain;
}

template <class T>
bool Form<T>::sum(const Problem& problem, Index split) {
  const Pass<T>& pass = engine_.passes[0];
  const Index count = problem.z.count();
  problem_ = &problem;
  row_values_.assign(count, 0);
  log_sigmas_.assign(pass.stages.size(), 0);
  Buffer<T> unused;  // the rows are read in place
  starts_.resize(count);
  for (Index i = 0; i < count; ++i) problem.z.fetch(pass, i, 1, &starts_[i], unused);
  for (const Range columns : strips(split, count)) {
    packed_.pack(engine_, problem.z.range(columns.first, columns.count), 0, columns.count, run_);
    if (split == 0 && !add_block(columns, columns, false, false)) return false;
    if (columns.first == 0) continue;
    for (const Range rows : strips(0, split ? split : columns.first)) {
      if (!add_block(rows, columns, columns.first > split, split == 0 || rows.first > 0)) return false;
    }
  }
  return true;
}

template <class T>
bool Form<T>::needs_gradients(Range rows) const {
  T* const* first = problem_->gradients + rows.first;
  return std::any_of(first, first + rows.count, [](const T* gradient) { return gradient != nullptr; });
}

template <class T>
bool Form<T>::add_block(Range rows, Range columns, bool rows_have_gradients, bool columns_have_gradients) {
  const bool is_diagonal = rows.first == columns.first;
  rows_ = rows;
  columns_ = columns;
  mirror_ = !needs_gradients(rows) && !needs_gradients(columns) ? nullptr : is_diagonal ? &forward_ : &mirrored_;
  if (mirror_) {
    forward_.shape(rows.count, columns.count);
    mirror_->shape(columns.count, rows.count);
    for (Index i = 0; is_diagonal && i < rows.count; ++i) *forward_.at(i, i) = 0;
  }
  is_trusted_ = true;
  walker_.walk(problem_->z.range(rows.first, rows.count), packed_, is_diagonal ? Pairs::above_diagonal : Pairs::all,
               *this);
  if (!is_trusted_ || !mirror_) return is_trusted_;
  const Pull on_rows{forward_, rows, columns, rows_have_gradients};
  is_diagonal ? pull({on_rows}) : pull({on_rows, {mirrored_, columns, rows, columns_have_gradients}});
  return is_trusted_;
}

template <class T>
Index Form<T>::partial_size() const {
  return kStretches + kTileRows * static_cast<Index>(log_sigmas_.size());
}

template <class T>
void Form<T>::add(TileMaker<T>& maker, const Place& place, const Task& task, double* partial) {
  const Pass<T>& pass = engine_.passes[0];
  const TileKernels<T>& kernels = maker.kernels();
  const auto [s, centred] = maker.metric_values(0, place);
  if (!centred) {
    const T norm = largest_norm(packed_.packed(0).tiers.back().minus_norms.data() + place.column, place.columns);
    if (!(norm <= kProductNormShare * pass.tiers.back().guard.safe_norm)) is_trusted_ = false;
  }
  T *coefficients = maker.scratch().reserve(2 * kTileValues + problem_->scratch_size),
    *slopes = coefficients + kTileValues;
  problem_->coefficients({rows_.first + place.row, columns_.first + place.column, place.rows, place.columns, 0},
                         coefficients, slopes + kTileValues);
  maker.clear_left_out(place, coefficients);
  for (std::size_t i = 0; i < pass.stages.size(); ++i) {
    kernels.differentiate(pass.stages[i],
                          {s, place.rows, place.columns, coefficients, kStride, kTileColumns, i > 0, slopes,
                           partial + kValues, partial + kStretches + kTileRows * pass.terms[i]});
  }
  if (!mirror_) return;
  kernels.row_dots(slopes, place.rows, place.columns, nullptr, partial + kRowSums);
  kernels.column_dots(slopes, place.rows, place.columns, nullptr, partial + (place.column - task.column));
  store(place, slopes);
}

// Only the entries that count, since another task may be writing those below the diagonal.
template <class T>
void Form<T>::store(const Place& place, const T* tile) {
  for (Index i = 0; i < place.rows; ++i) {
    for (Index j = std::max<Index>(i + place.diagonal + 1, 0), end; j < place.columns; j = end) {
      end = std::min<Index>(chain_end(place.column + j) - place.column, place.columns);
      std::copy(tile + i * kStride + j, tile + i * kStride + end, forward_.at(place.row + i, place.column + j));
    }
  }
  for (Index j = 0; j < place.columns; ++j) {
    const Index rows = std::min<Index>(j - place.diagonal, place.rows);
    for (Index i = 0; i < rows;) {
      const Index end = std::min(chain_end(place.row + i) - place.row, rows);
      T* to = mirror_->at(place.column + j, place.row + i);
      _Pragma("GCC unroll 4") for (; i < end; ++i)* to++ = tile[i * kStride + j];
    }
  }
}

template <class T>
void Form<T>::commit(const Task& task, const double* partial) {
  for (int i = 0; i < task.rows; ++i) {
    row_values_[rows_.first + task.row + i] += partial[kValues + i];
    for (std::size_t term = 0; term < log_sigmas_.size(); ++term) {
      log_sigmas_[term] -= 2 * partial[kStretches + kTileRows * term + i];  // s goes as 1 / sigma²
    }
  }
  for (int i = 0; mirror_ && i < task.rows; ++i) forward_.sums[task.row + i] += partial[kRowSums + i];
  for (int j = 0; mirror_ && j < task.columns; ++j) mirror_->sums[task.column + j] += partial[j];
}

// A task takes a tile's width of the features. If those are too few for the threads, it takes a part of the rows.
template <class T>
void Form<T>::pull(std::initializer_list<Pull> pulls) {
  const Index slabs = ceil_div(engine_.width, kTileColumns), whole = slabs * static_cast<Index>(pulls.size());
  const double cycles = static_cast<double>(rows_.count * columns_.count) * engine_.cycles_per_pair;
  const int threads = run_.threads_for(cycles);
  scratch_.resize(std::max<std::size_t>(scratch_.size(), threads));
  const Index parts = ceil_div(threads, whole);
  run_.for_each(whole * parts, threads, [&](Index task, int worker) {
    const FloatMode mode(sizeof(T) == 4);
    const Pull& pull = pulls.begin()[task / (slabs * parts)];
    const Index length = round_up(ceil_div(pull.near.count, parts), kTileRows), first = task % parts * length;
    const Range part{first, std::min(length, pull.near.count - first)};
    if (part.count > 0 && needs_gradients({pull.near.first + first, part.count})) {
      pull_part(pull, task / parts % slabs * kTileColumns, part, scratch_[worker]);
    }
  });
}

template <class T>
void Form<T>::pull_part(const Pull& pull, Index feature, Range part, Buffer<T>& scratch) {
  const TileKernels<T>& kernels = engine_.kernels();
  const Features<T> features{feature, static_cast<int>(std::min<Index>(kTileColumns, engine_.width - feature)),
                             packed_.packed(0).centre.data() + feature,
                             engine_.passes[0].typed_multipliers.data() + feature};
  T* products = scratch.reserve(kTileValues + round_up(features.count, kernels.register_columns) * pull.far.count);
  T* far = products + kTileValues;
  kernels.pack_features(starts_.data() + pull.far.first, static_cast<int>(pull.far.count), features, far);
  for (Index i = part.first; i < part.first + part.count; i += kTileRows) {
    const Index row = pull.near.first + i;
    const auto count = static_cast<int>(std::min<Index>(kTileRows, pull.near.count - i));
    if (!needs_gradients({row, count})) continue;
    kernels.dots({pull.slopes.at(i, 0), far, count, features.count, pull.far.count, kLongestChain}, products);
    const bool is_finite = kernels.finish_pull(starts_.data() + row, count, features, pull.slopes.sums.data() + i,
                                               products, pull.accumulate, problem_->gradients + row);
    if (!is_finite) is_trusted_ = false;
  }
}

template class Form<float>;
template class Form<double>;

}  // namespace credal_fast::detail
