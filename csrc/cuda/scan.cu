#include <algorithm>

#include "cuda/matrix.cuh"
#include "cuda/scan.hpp"

namespace credal_fast::cuda {
namespace {

constexpr Index kMostBlocks = 2048;
constexpr Index kValuesPerThread = 64;
constexpr Index kMostRangeThreads = 1 << 15;  // bounds what is copied back

struct Search {
  Matrix x;
  bool is_flat;  // contiguous, and starts on 16 bytes
  Index threads;
  unsigned long long* first;  // the least row-major position of a value that is not finite
};

template <class T>
CF_DEVICE Index search_vectors(const Search& search, Index count) {
  const auto* values = static_cast<const T*>(search.x.data);
  const Index whole = count / Vector<T>::kSize * Vector<T>::kSize;
  Index found = count;
#pragma unroll 4
  for (Index at = thread_in_grid() * Vector<T>::kSize; at < whole; at += search.threads * Vector<T>::kSize) {
    const Vector<T> vector = load_vector(values + at);
    CF_UNROLL
    for (int i = 0; i < Vector<T>::kSize; ++i) {
      if (!(vector.values[i] * 0 == 0)) found = smaller(found, at + i);
    }
  }
  if (found < count) atomicMin(search.first, static_cast<unsigned long long>(found));
  return whole;
}

__global__ void __launch_bounds__(kThreads) find_nonfinite(Search search) {
  const Matrix& x = search.x;
  const Index count = x.rows * x.cols;
  Index done = 0;
  if (search.is_flat) done = x.is_float ? search_vectors<float>(search, count) : search_vectors<double>(search, count);
  for (Index at = done + thread_in_grid(); at < count; at += search.threads) {
    if (!(x.get<double>(at / x.cols, at % x.cols) * 0 == 0)) {
      atomicMin(search.first, static_cast<unsigned long long>(at));
      break;
    }
  }
}

// Thread (part, column) takes the rows part, part + parts, ...
struct Ranges {
  Matrix x;
  Index parts;
  double* extremes;
};

__global__ void __launch_bounds__(kThreads) find_ranges(Ranges ranges) {
  const Index thread = thread_in_grid(), column = thread % ranges.x.cols, part = thread / ranges.x.cols;
  if (part >= ranges.parts) return;
  double low = DBL_MAX, high = -DBL_MAX;
  for (Index row = part; row < ranges.x.rows; row += ranges.parts) {
    const double value = ranges.x.get<double>(row, column);
    low = fmin(low, value);
    high = fmax(high, value);
  }
  ranges.extremes[2 * thread] = low;
  ranges.extremes[2 * thread + 1] = high;
}

void queue_search(Run& run, const MatrixView& x, unsigned long long* first) {
  const Index blocks = std::min(kMostBlocks, ceil_div(x.rows() * x.cols(), kThreads * kValuesPerThread));
  const bool is_flat = (x.col_stride() == 1 || x.cols() == 1) && x.row_stride() == x.cols() &&
                       reinterpret_cast<std::uintptr_t>(x.data()) % 16 == 0;
  run.launch(find_nonfinite, blocks, Search{Matrix::of(x), is_flat, blocks * kThreads, first});
}

}  // namespace

void check_finite(Run& run, const MatrixView& x, const char* name) {
  if (run.options().check_finite) queue_search(run, x, run.watch(name, x.cols()));
}

Index first_nonfinite_row(Run& run, const MatrixView& x) {
  auto* first = run.filled<unsigned long long>(1, 0xff);
  queue_search(run, x, first);
  const unsigned long long position = run.download(first, 1)[0];
  return position == ~0ull ? -1 : static_cast<Index>(position) / x.cols();
}

std::vector<double> half_ranges(Run& run, std::initializer_list<MatrixView> samples) {
  const Index width = samples.begin()->cols();
  std::vector<double> low(width, DBL_MAX), high(width, -DBL_MAX);
  for (const MatrixView& x : samples) {
    const Index parts = std::min(ceil_div(kMostRangeThreads, width), ceil_div(x.rows(), kValuesPerThread));
    double* extremes = run.allocate<double>(2 * parts * width);
    run.launch(find_ranges, ceil_div(parts * width, kThreads), Ranges{Matrix::of(x), parts, extremes});
    const std::vector<double> found = run.download(extremes, 2 * parts * width);
    for (Index i = 0; i < parts * width; ++i) {
      low[i % width] = std::min(low[i % width], found[2 * i]);
      high[i % width] = std::max(high[i % width], found[2 * i + 1]);
    }
  }
  for (Index k = 0; k < width; ++k) high[k] = high[k] / 2 - low[k] / 2;
  return high;
}

// The device's own capability would not do: a newer card may be running the PTX that was compiled for sm_75.
bool has_tensor_cores() {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, find_ranges), "loading the kernels");
  return attributes.ptxVersion >= 80;
}

}  // namespace credal_fast::cuda
