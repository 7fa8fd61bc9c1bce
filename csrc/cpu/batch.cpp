#include "cpu/batch.hpp"

#include <numeric>

#include "cpu/form.hpp"
#include "cpu/product.hpp"

namespace credal_fast::detail {
namespace {

// A problem that takes longer than this is shared among the threads. Smaller ones are a thread's own, several at once.
constexpr double kLongestSerialCycles = 1e7, kCyclesPerTask = 3e5;

template <bool Mutable>
BasicMatrixView<Mutable> part_of(const BasicMatrixView<Mutable>& all, const Batch& batch, Index problem) {
  const Index rows = all.rows() / batch.problems;
  return all.row_range(problem * rows, rows);
}

bool is_finite(MatrixView matrix, const Options& options) { return first_nonfinite_row(matrix, options) < 0; }

template <bool Mutable>
void check_part(const BasicMatrixView<Mutable>& part, const char* name, const Batch& batch, Index rows, Index cols) {
  require_shape(part, name, rows, cols);
  require(rows > 0 && cols > 0 && rows % batch.problems == 0, name, " must have rows for each problem");
  require(part.type() == batch.x.type(), name, " must have the type of x");
  require((cols == 1 || part.col_stride() == 1) && (rows == 1 || part.row_stride() == cols), name,
          " must be row-major");
}

void check_batch(const Batch& batch, const RowGradients& gradients) {
  const auto kernels = static_cast<Index>(batch.kernels.size());
  require(batch.problems > 0 && (kernels == 1 || kernels == batch.problems),
          "give one kernel, or one for each problem");
  require(batch.x.type() == ScalarType::float32 || batch.x.type() == ScalarType::float64,
          "x must be float32 or float64");
  check_part(batch.x, "x", batch, batch.x.rows(), batch.x.cols());
  check_part(batch.y, "y", batch, batch.y.rows(), batch.x.cols());
  if (gradients.x) check_part(*gradients.x, "x's gradient", batch, batch.x.rows(), batch.x.cols());
  if (gradients.y) check_part(*gradients.y, "y's gradient", batch, batch.y.rows(), batch.y.cols());
}

// Calls solve(engine, problems, options) for ranges of problems that share an engine, until one returns false.
template <class Solve>
bool solve_all(const Batch& batch, double averaged_rows, const Options& options, Solve solve) {
  const auto rows = static_cast<double>((batch.x.rows() + batch.y.rows()) / batch.problems);
  const double cycles = rows * rows * (static_cast<double>(batch.x.cols()) / 16 + 2) + 5000;
  const bool is_shared = batch.problems == 1 || cycles > kLongestSerialCycles;
  const bool depends_on_data = plan_depends_on_data(batch.kernels[0]);
  if (depends_on_data && !(is_finite(batch.x, options) && is_finite(batch.y, options))) return false;
  const auto per_task =
      batch.kernels.size() > 1 || depends_on_data ? 1 : static_cast<Index>(std::ceil(kCyclesPerTask / cycles));
  const Options serial{1, options.precision, false, nullptr}, &inner = is_shared ? options : serial;
  std::atomic<bool> is_solved{true};
  use_instruction_set();  // it is recorded for each thread, and the workers may take every task
  Run run(options, 1);
  const int threads = is_shared ? 1 : run.threads_for(cycles * static_cast<double>(batch.problems));
  run.for_each(ceil_div(batch.problems, per_task), threads, [&](Index task, int) {
    const FloatMode mode(false);
    const Range problems{task * per_task, std::min(per_task, batch.problems - task * per_task)};
    const Kernel& kernel = batch.kernels[batch.kernels.size() > 1 ? task : 0];
    const MatrixView x = part_of(batch.x, batch, problems.first), y = part_of(batch.y, batch, problems.first);
    const auto with_range = [&](const auto& engine) { return solve(engine, problems, inner); };
    if (is_solved && !with_engine(kernel, x, y, inner, with_range, averaged_rows)) is_solved = false;
  });
  return is_solved;
}

// One problem's x followed by its y, with no copy: each row is picked by its distance from the first.
template <class T>
class Stack {
 public:
  Stack(const Batch& batch, const RowGradients& wanted)
      : m(batch.x.rows() / batch.problems), n(batch.y.rows() / batch.problems), batch_(batch), wanted_(wanted) {}

  bool suits(const Engine<T>& engine) const {
    return suits_form(engine) && (batch_.x.type() == ScalarType::float32) == std::is_same_v<T, float>;
  }

  Rows select(Index problem) {
    const MatrixView x = part_of(batch_.x, batch_, problem), y = part_of(batch_.y, batch_, problem);
    offsets_.clear();
    gradients.clear();
    append(x, 0, wanted_.x, problem);
    const auto gap = reinterpret_cast<std::intptr_t>(y.data()) - reinterpret_cast<std::intptr_t>(x.data());
    append(y, gap / Index{sizeof(T)}, wanted_.y, problem);
    return Rows({x.data(), x.type(), m + n, x.cols(), 1, 1}, offsets_);
  }

  const Index m, n;
  std::vector<T*> gradients;

 private:
  void append(MatrixView sample, Index offset, const std::optional<MutableMatrixView>& wanted, Index problem) {
    T* gradient = wanted ? static_cast<T*>(part_of(*wanted, batch_, problem).data()) : nullptr;
    for (Index i = 0; i < sample.rows(); ++i) {
      offsets_.push_back(offset + i * sample.cols());
      gradients.push_back(gradient ? gradient + i * sample.cols() : nullptr);
    }
  }

  const Batch& batch_;
  const RowGradients& wanted_;
  std::vector<Index> offsets_;
};

template <class T>
bool solve_mmd2(const Engine<T>& engine, const Batch& batch, Range problems, bool unbiased, MutableMatrixView out,
                const RowGradients& gradients, const Options& options) {
  Stack<T> stack(batch, gradients);
  if (!stack.suits(engine)) return false;
  const auto m = static_cast<double>(stack.m), n = static_cast<double>(stack.n);
  // A pair stands for both of its orders.
  const auto within_x = T(2 / (m * (m - unbiased))), within_y = T(2 / (n * (n - unbiased))), across = T(-2 / (m * n));
  const auto coefficients = [&](const Place& place, T* tile, T*) {
    const auto of_x = static_cast<int>(std::clamp<Index>(stack.m - place.column, 0, place.columns));
    for (int i = 0; i < place.rows; ++i, tile += kStride) {
      std::fill(tile, tile + of_x, within_x);
      std::fill(tile + of_x, tile + place.columns, place.row + i < stack.m ? across : within_y);
    }
  };
  const double peak = group_value(engine.passes[0], 0);
  Run run(options, static_cast<double>(problems.count) * (m + n) * (m + n) / 2);
  Form<T> form(engine, run);
  for (Index p = problems.first; p < problems.first + problems.count; ++p) {
    const Rows z = stack.select(p);
    if (!form.sum_above_diagonal({z, std::cref(coefficients), stack.gradients.data()})) return false;
    const auto first = form.row_values().begin();
    const double of_y = std::accumulate(first + stack.m, first + stack.m + stack.n, 0.0);
    const double mean_in_y = of_y * (n - unbiased) / (n - 1);
    if (engine.bounded && !(mean_in_y > 1e-11 && mean_in_y < (1 - 1e-5) * peak)) return false;
    const double value = std::accumulate(first, first + stack.m, of_y);
    if (!std::isfinite(value)) return false;
    auto* results = static_cast<double*>(out.row_range(p, 1).data());
    results[0] = unbiased ? value : std::max(value + peak * (1 / m + 1 / n), 0.0);
    std::copy(form.log_sigmas().begin(), form.log_sigmas().end(), results + 1);
  }
  return true;
}

// The coefficient of a pair is the dot product of its rows of `outer` and of `v`.
template <class T>
bool solve_product_gradients(const Engine<T>& engine, const Batch& batch, Range problems, MatrixView outer,
                             MatrixView v, const RowGradients& gradients, const Options& options) {
  Stack<T> stack(batch, gradients);
  if (!stack.suits(engine)) return false;
  const TileKernels<T>& kernels = engine.kernels();
  const Index width = v.cols(), rows_size = ceil_div(width, kLongestChain) * kTileValues;
  const Frame<T> raw{nullptr, nullptr, width, kLongestChain};
  Run run(options, static_cast<double>(problems.count * stack.m * stack.n));
  Form<T> form(engine, run);
  for (Index p = problems.first; p < problems.first + problems.count; ++p) {
    const auto coefficients = [&](const Place& place, T* tile, T* scratch) {
      T *rows = scratch, *columns = scratch + rows_size;
      const T* starts[kTileColumns];
      const auto point_at = [&](MatrixView matrix, Index first, int count) {
        for (int i = 0; i < count; ++i) starts[i] = static_cast<const T*>(matrix.data()) + (first + i) * width;
        return starts;
      };
      kernels.pack_rows(point_at(outer, p * stack.m + place.row, place.rows), place.rows, raw, rows);
      kernels.pack_columns(point_at(v, p * stack.n + place.column - stack.m, place.columns), place.columns, raw,
                           columns);
      kernels.dots({rows, columns, place.rows, place.columns, width, kLongestChain}, tile);
    };
    const Rows z = stack.select(p);
    const Index scratch_size = rows_size + kTileColumns * width;
    if (!form.sum_across({z, std::cref(coefficients), stack.gradients.data(), scratch_size}, stack.m)) return false;
  }
  return true;
}

}  // namespace

bool batch_mmd2(const Batch& batch, bool unbiased, MutableMatrixView out, const RowGradients& gradients,
                const Options& options) {
  check_batch(batch, gradients);
  for (const Kernel& kernel : batch.kernels) {
    require_shape(out, "out", batch.problems, 1 + static_cast<Index>(kernel.terms().size()));
  }
  require(out.type() == ScalarType::float64 && out.col_stride() == 1, "out must have rows of float64");
  const Index fewest_rows = std::min(batch.x.rows(), batch.y.rows()) / batch.problems;
  const auto solve = [&](const auto& engine, Range problems, const Options& inner) {
    return solve_mmd2(engine, batch, problems, unbiased, out, gradients, inner);
  };
  return fewest_rows >= 2 && solve_all(batch, static_cast<double>(fewest_rows), options, solve);
}

bool batch_product(const Batch& batch, MatrixView v, MutableMatrixView out, const Options& options) {
  check_batch(batch, {});
  check_part(v, "v", batch, batch.y.rows(), v.cols());
  require_shape(out, "out", batch.x.rows(), v.cols());
  if (!is_finite(batch.x, options) || !is_finite(batch.y, options) || !is_finite(v, options)) return false;
  return solve_all(batch, 0, options, [&](const auto& engine, Range problems, const Options& inner) {
    Columns<typename std::decay_t<decltype(engine)>::Scalar> columns;
    Run run(inner, 1);
    for (Index p = problems.first; p < problems.first + problems.count; ++p) {
      const MatrixView y = part_of(batch.y, batch, p);
      columns.pack(engine, y, 0, y.rows(), run);
      packed_product(engine, part_of(batch.x, batch, p), columns, part_of(v, batch, p), part_of(out, batch, p), inner);
    }
    return true;
  });
}

bool batch_product_gradients(const Batch& batch, MatrixView outer, MatrixView v, const RowGradients& gradients,
                             const Options& options) {
  check_batch(batch, gradients);
  check_part(v, "v", batch, batch.y.rows(), v.cols());
  check_part(outer, "outer", batch, batch.x.rows(), v.cols());
  const auto solve = [&](const auto& engine, Range problems, const Options& inner) {
    return solve_product_gradients(engine, batch, problems, outer, v, gradients, inner);
  };
  return solve_all(batch, 0, options, solve);
}

}  // namespace credal_fast::detail
