#include "cpu/scan.hpp"

#include <cmath>
#include <cstring>
#include <limits>

#include "common/checks.hpp"
#include "cpu/rows.hpp"
#include "cpu/run.hpp"

namespace credal_fast::detail {
namespace {

constexpr Index kValuesPerTask = 1 << 17;

// Calls visit(first row, band of rows, worker) over the matrix, after prepare(number of workers).
template <class Prepare, class Visit>
void for_each_band(MatrixView x, const Options& options, Prepare prepare, Visit visit) {
  const Options silent = step_options(options, 0, 0);  // still calls back, so that a long scan can be stopped
  Run run(silent, 1);
  const Index rows = std::max<Index>(16, kValuesPerTask / x.cols());
  const int threads = run.threads_for(0.3 * static_cast<double>(x.rows()) * static_cast<double>(x.cols()));
  prepare(threads);
  run.for_each(ceil_div(x.rows(), rows), threads, [&](Index task, int worker) {
    visit(task * rows, x.row_range(task * rows, std::min(rows, x.rows() - task * rows)), worker);
  });
}

// In integer arithmetic, which vectorises: adding 1 to an exponent of all ones carries into the sign bit.
template <class Bits, int FractionBits>
bool all_finite(const Bits* values, Index count, Index stride) {
  constexpr Bits kOne = Bits(1) << FractionBits, kSign = Bits(1) << (8 * sizeof(Bits) - 1);
  const auto carry = [](const Bits* value) -> Bits {
    Bits bits;
    std::memcpy(&bits, value, sizeof bits);
    return (bits & (kSign - kOne)) + kOne;
  };
  Bits carries = 0;
  if (stride == 1) {
    _Pragma("GCC unroll 4") for (Index i = 0; i < count; ++i) carries |= carry(values + i);
  } else {
    for (Index i = 0; i < count; ++i) carries |= carry(values + i * stride);
  }
  return (carries & kSign) == 0;
}

template <class Bits, int FractionBits>
bool all_finite(MatrixView x) {
  const auto check = [&](Index first, Index count, Index stride) {
    return all_finite<Bits, FractionBits>(static_cast<const Bits*>(x.data()) + first, count, stride);
  };
  if (x.col_stride() == 1 && x.row_stride() == x.cols()) return check(0, x.rows() * x.cols(), 1);
  bool finite = true;
  if (std::abs(x.col_stride()) <= std::abs(x.row_stride())) {
    for (Index i = 0; i < x.rows(); ++i) finite &= check(i * x.row_stride(), x.cols(), x.col_stride());
  } else {
    for (Index k = 0; k < x.cols(); ++k) finite &= check(k * x.col_stride(), x.rows(), x.row_stride());
  }
  return finite;
}

bool all_finite(MatrixView x) {
  switch (x.type()) {
    case ScalarType::float32:
      return all_finite<std::uint32_t, 23>(x);
    case ScalarType::float64:
      return all_finite<std::uint64_t, 52>(x);
    case ScalarType::float16:
      return all_finite<std::uint16_t, 10>(x);
    case ScalarType::bfloat16:
      return all_finite<std::uint16_t, 7>(x);
    case ScalarType::int8:
    case ScalarType::uint8:
      break;
  }
  return true;
}

}  // namespace

Index first_nonfinite_row(MatrixView x, const Options& options) {
  std::atomic<Index> found{x.rows()};
  for_each_band(
      x, options, [](int) {},
      [&](Index first, MatrixView band, int) {
        if (first > found || all_finite(band)) return;
        Index row = first;
        while (row + 1 < first + band.rows() && all_finite(x.row_range(row, 1))) ++row;
        for (Index seen = found; row < seen && !found.compare_exchange_weak(seen, row);) continue;
      });
  return found == x.rows() ? -1 : found.load();
}

MatrixView widened(MatrixView x, float* out) {
  const Index rows = std::max<Index>(16, kValuesPerTask / std::max<Index>(x.cols(), 1));
  for (Index first = 0; first < x.rows(); first += rows) {
    Rows(x).copy({}, first, static_cast<int>(std::min(rows, x.rows() - first)), 1, out + first * x.cols());
  }
  return {out, x.rows(), x.cols()};
}

std::vector<double> half_ranges(std::initializer_list<MatrixView> samples, const Options& options) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Index width = samples.begin()->cols();
  std::vector<std::vector<double>> lows, highs;  // per worker
  const auto prepare = [&](int workers) {
    lows.resize(std::max<std::size_t>(lows.size(), workers), std::vector<double>(width, kInfinity));
    highs.resize(lows.size(), std::vector<double>(width, -kInfinity));
  };
  for (const MatrixView& sample : samples) {
    for_each_band(sample, options, prepare, [&](Index, MatrixView band, int worker) {
      std::vector<double> low = lows[worker], high = highs[worker];  // copies: the workers' own may share a cache line
      Buffer<float> wide;
      if (is_narrow(band.type())) band = widened(band, wide.reserve(band.rows() * width));
      visit_data(band, [&](const auto* data) {
        for (Index i = 0; i < band.rows(); ++i) {
          for (Index k = 0; k < width; ++k) {
            const double value = data[i * band.row_stride() + k * band.col_stride()];
            low[k] = std::min(low[k], value);
            high[k] = std::max(high[k], value);
          }
        }
      });
      lows[worker] = low;
      highs[worker] = high;
    });
  }
  std::vector<double> ranges(width);
  for (Index k = 0; k < width; ++k) {
    double low = kInfinity, high = -kInfinity;
    for (std::size_t worker = 0; worker < lows.size(); ++worker) {
      low = std::min(low, lows[worker][k]);
      high = std::max(high, highs[worker][k]);
    }
    ranges[k] = high / 2 - low / 2;
  }
  return ranges;
}

void check_sample(MatrixView x, const char* name, const Options& options) {
  require_shape(x, name, x.rows(), x.cols());
  if (!options.check_finite) return;
  const Index row = first_nonfinite_row(x, options);
  require(row < 0, name, " has a non-finite value in row ", row);
}

void check_samples(MatrixView x, MatrixView y, const Options& options) {
  require_same_width(x, "x", y, "y");
  check_sample(x, "x", options);
  check_sample(y, "y", options);
}

void check_weights(Span<double> weights, const char* name, Index rows) {
  require_per_row(weights, name, rows);
  for (Index i = 0; i < weights.size(); ++i)
    require(std::isfinite(weights[i]), name, " has a non-finite value in row ", i);
}

void check_order(Span<Index> order, const char* name, Index rows) {
  require_per_row(order, name, rows);
  for (Index i = 0; i < order.size(); ++i) {
    require(order[i] >= 0 && order[i] < rows, name, " names row ", order[i], " of a sample with ", rows, " rows");
  }
}

}  // namespace credal_fast::detail
