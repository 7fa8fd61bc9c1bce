// The linear-time estimator's terms. Memory bounds them, so they are computed from float64 differences at no cost.
#include "cpu/engine.hpp"
#include "cpu/paired.hpp"
#include "cpu/run.hpp"
#include "cpu/scaled.hpp"

namespace credal_fast {
namespace detail {
namespace {

// Few enough that shuffled rows, prefetched a batch at a time, are still in cache when they are read.
constexpr int kBatch = 64;
// Narrow rows are widened this many values at a time, so that memory delivers the next ones during the arithmetic.
constexpr Index kWidenedValues = 512;
constexpr Index kValuesPerTask = 1 << 17;

template <class T>
struct Scratch {
  Buffer<T> x, y;
  Buffer<Index> x_numbers, y_numbers;
};

template <class T>
void compute_batch(const Engine<T>& engine, const Rows& x, const Rows& y, Index first, int count, Scratch<T>& scratch,
                   double* terms) {
  // Tiles of four rows: k(a, a'), k(b, b'), k(a, b') and k(a', b).
  alignas(64) double s[4 * kStride], values[4 * kStride];
  for (int r = 0; r < 4; ++r) std::fill(s + r * kStride + count, s + r * kStride + kBatch, 0.0);
  bool accumulate = false;
  for (const Pass<T>& pass : engine.passes) {
    const auto metric = [&, pair = engine.kernels().pair](const T* p, const T* q) {
      return pair(pass.metric, p, q, pass.multipliers.data(), pass.width());
    };
    const bool widens = is_narrow(x.matrix().type()) && x.matrix().col_stride() == 1;
    const int at_once = widens ? std::max(1, static_cast<int>(kWidenedValues / (2 * pass.width()))) : kBatch;
    for (int done = 0; done < count; done += at_once) {
      const int size = std::min(at_once, count - done);
      const T *a[2 * kBatch], *b[2 * kBatch];
      x.fetch(pass, 2 * (first + done), 2 * size, a, scratch.x);
      y.fetch(pass, 2 * (first + done), 2 * size, b, scratch.y);
      for (int i = 0; i < size; ++i) {
        s[done + i] = metric(a[2 * i], a[2 * i + 1]);
        s[kStride + done + i] = metric(b[2 * i], b[2 * i + 1]);
        s[2 * kStride + done + i] = metric(a[2 * i], b[2 * i + 1]);
        s[3 * kStride + done + i] = metric(a[2 * i + 1], b[2 * i]);
      }
    }
    for (const Stage& stage : pass.stages) {
      engine.set.float64.profile(stage, s, 4, count, accumulate, values);
      accumulate = true;
    }
  }
  for (int i = 0; i < count; ++i) {
    terms[i] = checked_finite((values[i] - values[2 * kStride + i]) + (values[kStride + i] - values[3 * kStride + i]));
  }
}

template <class T>
std::vector<double> compute_terms(const Engine<T>& engine, const OrderedSample& x, const OrderedSample& y,
                                  const Options& options) {
  const Index count = std::min(x.matrix.rows(), y.matrix.rows()) / 2;
  const Index per_task = round_up(ceil_div(kValuesPerTask, 4 * engine.width + 32), kBatch);
  std::vector<double> terms(count);
  Run run(options, static_cast<double>(count));
  const int threads = run.threads_for(static_cast<double>(count) * static_cast<double>(3 * engine.width + 80));
  std::vector<Scratch<T>> scratch(threads);
  run.for_each(ceil_div(count, per_task), threads, [&](Index task, int worker) {
    const FloatMode mode(false);
    const Index begin = task * per_task, end = std::min(count, begin + per_task);
    const Rows a = x.range(2 * begin, 2 * (end - begin), scratch[worker].x_numbers);
    const Rows b = y.range(2 * begin, 2 * (end - begin), scratch[worker].y_numbers);
    for (Index first = begin; first < end; first += kBatch) {
      const auto size = static_cast<int>(std::min<Index>(kBatch, end - first));
      compute_batch(engine, a, b, first - begin, size, scratch[worker], terms.data() + first);
    }
    run.advance(end - begin);
  });
  return terms;
}

}  // namespace

std::vector<double> ordered_linear_terms(const OrderedSample& x, const OrderedSample& y, const Kernel& kernel,
                                         const Options& options) {
  check_samples(x.matrix, y.matrix, options);
  check_order(x.order, "x_order", x.matrix.rows());
  check_order(y.order, "y_order", y.matrix.rows());
  Options reading = step_options(options, 0, 1);
  reading.precision = Precision::automatic;  // here it would only decide whether float32 rows are copied
  return with_engine(kernel, x.matrix, y.matrix, reading,
                     [&](const auto& engine) { return compute_terms(engine, x, y, reading); });
}

}  // namespace detail

std::vector<double> linear_terms(MatrixView x, MatrixView y, const Kernel& kernel, Span<Index> x_order,
                                 Span<Index> y_order, const Options& options) {
  return detail::ordered_linear_terms({x, x_order}, {y, y_order}, kernel, options);
}

}  // namespace credal_fast
