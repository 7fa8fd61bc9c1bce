// The reduction to a gradient.
//
// With G the tile of w dk/ds, and u and v the scaled rows, each pass accumulates a "pull" on every row:
//   squared_l2: sum G (v - u), and the gradient is -2 m pull     l1: sum G sign(v - u), -m pull     dot: sum G v, m
//   pull
// sum G v is a matrix product. Taking (sum G) u from it cancels just as the expansion of a distance does, so a tile
// that had suspects takes differences instead.
#include "cpu/gradient.hpp"

#include "cpu/scaled.hpp"
#include "cpu/walk.hpp"

namespace credal_fast::detail {
namespace {

// A partial result holds a column of kTileRows for the values and one for each term, and then for each pass one for
// sum G and the rows of the pull.
template <class T>
class Pull final : public Reduction<T> {
 public:
  Pull(const Engine<T>& engine, MatrixView x, Index terms, Span<double> weights, bool skip_diagonal)
      : engine_(engine),
        weights_({weights.data(), weights.size(), 1}, 0),
        skip_diagonal_(skip_diagonal),
        width_(x.cols()),
        terms_(terms) {
    result_.values.resize(x.rows());
    result_.rows.resize(x.rows() * width_);
    result_.log_sigmas.resize(x.rows() * terms);
    starts_.push_back(kTileRows * (1 + terms));
    for (const Pass<T>& pass : engine.passes) starts_.push_back(starts_.back() + kTileRows * (1 + stride(pass)));
  }

  Index partial_size() const override { return starts_.back(); }
  double cycles_per_pair() const override { return engine_.cycles_per_pair; }

  void add(TileMaker<T>& maker, const Place& place, const Task& task, double* partial) override {
    for (std::size_t p = 0; p < engine_.passes.size(); ++p) {
      const Pass<T>& pass = engine_.passes[p];
      T* slopes = maker.scratch().reserve(kTileValues + pass.packed_size(kTileColumns));
      const auto [s, centred] = maker.metric_values(p, place);
      const Index skipped = skip_diagonal_ ? place.row - place.column : kTileColumns;
      for (std::size_t i = 0; i < pass.stages.size(); ++i) {
        maker.kernels().differentiate(
            pass.stages[i], {s, place.rows, place.columns, weights_.values.data() + place.column, 0, skipped, i > 0,
                             slopes, partial, partial + kTileRows * (1 + pass.terms[i])});
      }
      double *slope_sums = partial + starts_[p], *pull = slope_sums + kTileRows;
      if (centred) {
        add_product(maker, p, place, slopes, slopes + kTileValues, pull);
        maker.kernels().row_dots(slopes, place.rows, place.columns, nullptr, slope_sums);
      } else {
        maker.kernels().pull_differences(pass.metric, maker.raw_operands(p, place), pass.typed_multipliers.data(),
                                         slopes, pull, stride(pass));
      }
      if (pass.route == Route::expansion && place.column + place.columns == task.column + task.columns) {
        subtract_rows(maker, p, place.rows, slope_sums, pull);
      }
    }
  }

  void commit(const Task& task, const double* partial) override {
    for (int i = 0; i < task.rows; ++i) result_.values[task.row + i] += partial[i];
    for (std::size_t p = 0; p < engine_.passes.size(); ++p) {
      const Pass<T>& pass = engine_.passes[p];
      // For a distance, this is the power of sigma in s.
      const double power = is_distance(pass.metric) ? -degree_of(pass.metric) : 1;
      for (int i = 0; i < task.rows; ++i) {
        const double* pull = partial + starts_[p] + kTileRows + i * stride(pass);
        double* row = result_.rows.data() + (task.row + i) * width_;
        for (Index k = 0; k < pass.width(); ++k) row[pass.column(k)] += power * pass.multipliers[k] * pull[k];
        if (!pass.has_bandwidth) continue;
        for (Index term : pass.terms) {
          result_.log_sigmas[(task.row + i) * terms_ + term] += power * partial[kTileRows * (1 + term) + i];
        }
      }
    }
  }

  Gradient take() {
    for (std::vector<double>* part : {&result_.values, &result_.rows, &result_.log_sigmas}) {
      for (double& value : *part) value = checked_finite(value * weights_.scale);
    }
    return std::move(result_);
  }

 private:
  Index stride(const Pass<T>& pass) const { return round_up(pass.width(), engine_.kernels().register_columns); }

  // pull += G v. Packed as rows, the tile's columns have their features side by side, as the right operand needs.
  void add_product(TileMaker<T>& maker, std::size_t p, const Place& place, const T* slopes, T* packed,
                   double* pull) const {
    const Pass<T>& pass = engine_.passes[p];
    const TileKernels<T>& kernels = engine_.kernels();
    const T* columns[kTileColumns];
    maker.fetch_columns(p, place, columns);
    kernels.pack_rows(columns, place.columns, pass.frame(maker.centre(p)), packed);
    for (Index k = 0; k < pass.width(); k += kernels.register_columns) {
      const T* matrix = packed + k / pass.chain * round_up(place.columns, kRowMultiple) * kStride + k % pass.chain;
      kernels.tile_times_matrix(slopes, place.rows, place.columns, matrix, kStride, pull + k, stride(pass));
    }
  }

  void subtract_rows(const TileMaker<T>& maker, std::size_t p, int rows, const double* slope_sums, double* pull) const {
    const Pass<T>& pass = engine_.passes[p];
    const T* centre = maker.centre(p);
    for (int i = 0; i < rows; ++i, pull += stride(pass)) {
      const T* row = maker.raw_row(p, i);
      const double sum = slope_sums[i];
      if (sum == 0) continue;  // where only differences were taken, the centre need not be finite
      for (Index k = 0; k < pass.width(); ++k) pull[k] -= sum * ((row[k] - centre[k]) * pass.typed_multipliers[k]);
    }
  }

  const Engine<T>& engine_;
  Scaled<T> weights_;
  bool skip_diagonal_;
  Index width_, terms_;
  std::vector<Index> starts_;
  Gradient result_;
};

}  // namespace

Gradient gradient(MatrixView x, MatrixView y, bool skip_diagonal, const Kernel& kernel, Span<double> weights,
                  const Options& options) {
  check_samples(x, y, options);
  require(!weights.empty(), "weights must be given");
  check_weights(weights, "weights", y.rows());
  return with_engine(kernel, x, y, options, [&](const auto& engine) {
    Pull pull(engine, x, static_cast<Index>(kernel.terms().size()), weights, skip_diagonal);
    Run run(options, pair_count(x, y, Pairs::all));
    Walker(engine, run).walk(x, y, Pairs::all, pull);
    return pull.take();
  });
}

}  // namespace credal_fast::detail
