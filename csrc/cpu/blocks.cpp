// The block estimator's sums.
#include "cpu/paired.hpp"
#include "cpu/sums.hpp"

namespace credal_fast {
namespace detail {
namespace {

// A block that takes longer than this is shared among the threads, so that progress and cancellation stay prompt.
constexpr double kLongestSerialBlockCycles = 1e8;
constexpr double kCyclesPerTask = 1e6;

template <class T>
class BlockSummer {
 public:
  BlockSummer(const Engine<T>& engine, const OrderedSample& x, const OrderedSample& y, Index size, Run& run)
      : x_(x), y_(y), size_(size), run_(run), walker_(engine, run) {}

  // Packs each block whole, so that y's serves twice.
  BlockSums small(Index block) {
    const auto [x, y] = rows_of(block);
    BlockSums sums;
    columns_.pack(walker_.engine(), x, 0, x.count(), run_);
    sums.x = walk_self_sums(walker_, x, columns_);
    columns_.pack(walker_.engine(), y, 0, y.count(), run_);
    sums.y = walk_self_sums(walker_, y, columns_);
    sums.cross = walk_cross_sum(walker_, x, columns_);
    return sums;
  }

  BlockSums large(Index block) {
    const auto [x, y] = rows_of(block);
    return {walk_self_sums(walker_, x, x), walk_self_sums(walker_, y, y), walk_cross_sum(walker_, x, y)};
  }

 private:
  std::pair<Rows, Rows> rows_of(Index block) {
    return {x_.range(block * size_, size_, x_numbers_), y_.range(block * size_, size_, y_numbers_)};
  }

  const OrderedSample &x_, &y_;
  Index size_;
  Buffer<Index> x_numbers_, y_numbers_;
  Run& run_;
  Walker<T> walker_;
  Columns<T> columns_;
};

template <class T>
std::vector<BlockSums> sum_blocks(const Engine<T>& engine, const OrderedSample& x, const OrderedSample& y, Index size,
                                  const Options& options) {
  const Index count = std::min(x.matrix.rows(), y.matrix.rows()) / size, pairs = 2 * size * size;
  const double cycles = static_cast<double>(pairs) * engine.cycles_per_pair + 5000;
  std::vector<BlockSums> sums(count);
  Run run(options, static_cast<double>(count) * static_cast<double>(pairs));
  if (cycles > kLongestSerialBlockCycles) {
    BlockSummer<T> summer(engine, x, y, size, run);
    for (Index b = 0; b < count; ++b) sums[b] = summer.large(b);
    return sums;
  }

  struct Worker {
    Worker(const Engine<T>& from, const OrderedSample& a, const OrderedSample& b, Index rows)
        : run(serial, 1), summer(from, a, b, rows, run) {}
    const Options serial{1, Precision::automatic, false, nullptr};
    Run run;
    BlockSummer<T> summer;
  };
  const int threads = run.threads_for(cycles * static_cast<double>(count));
  const auto per_task = static_cast<Index>(std::ceil(kCyclesPerTask / cycles));
  std::vector<std::unique_ptr<Worker>> workers(threads);
  run.for_each(ceil_div(count, per_task), threads, [&](Index task, int w) {
    if (!workers[w]) workers[w] = std::make_unique<Worker>(engine, x, y, size);
    const FloatMode mode(false);
    for (Index b = task * per_task; b < std::min(count, (task + 1) * per_task); ++b) {
      sums[b] = workers[w]->summer.small(b);
      run.advance(pairs);
    }
  });
  return sums;
}

}  // namespace

std::vector<BlockSums> ordered_block_sums(const OrderedSample& x, const OrderedSample& y, const Kernel& kernel,
                                          Index block_size, const Options& options) {
  check_samples(x.matrix, y.matrix, options);
  check_order(x.order, "x_order", x.matrix.rows());
  check_order(y.order, "y_order", y.matrix.rows());
  const Index smaller = std::min(x.matrix.rows(), y.matrix.rows());
  require(block_size >= 1 && block_size <= smaller, "block_size must be from 1 to ", smaller, ", got ", block_size);
  return with_engine(kernel, x.matrix, y.matrix, options,
                     [&](const auto& engine) { return sum_blocks(engine, x, y, block_size, options); });
}

}  // namespace detail

std::vector<BlockSums> block_sums(MatrixView x, MatrixView y, const Kernel& kernel, Index block_size,
                                  Span<Index> x_order, Span<Index> y_order, const Options& options) {
  return detail::ordered_block_sums({x, x_order}, {y, y_order}, kernel, block_size, options);
}

}  // namespace credal_fast
