// One tile of metric values, in the registers of a block, from direct differences.
//
// A block's 8 warps form a 2 x 4 grid, and a warp's lanes an 8 x 4 grid, which is the layout of a tensor-core result.
// Each thread holds R x R values in row-major order. Both ways to compute a tile fill the same registers, so that one
// can stand in for the other and a reduction need not know which ran.
#pragma once

#include <type_traits>

#include "cuda/pack.hpp"
#include "cuda/stages.cuh"

namespace credal_fast::cuda {

constexpr int kWarpColumns = 4;

template <class Scalar, int Side, bool Lean = false>
struct Shape {
  using T = Scalar;
  static constexpr int R = Side;
  static constexpr int kTile = 16 * R;
  // The wide shape has no registers left to add up several groups, and is the one that fits the tensor cores.
  static constexpr bool kWide = R == 8;
  // The lean shape takes only a plain Gaussian on one chain of features. That halves its registers, so that two blocks
  // share a multiprocessor, and one takes exponentials while the other multiplies.
  static constexpr bool kLean = Lean;
  static constexpr int kChunk = 16;         // features per stage of the pipeline
  static constexpr int kPitch = kTile + 8;  // puts the four features that a quarter warp reads in different banks
  static constexpr int kSide = kChunk * kPitch;
  static constexpr std::size_t kStagingBytes = 4 * kSide * sizeof(T);  // x and y, twice

  using Values = T[R * R];
  using Offset = std::conditional_t<kWide, int, Index>;  // within a tile's rows; float32 rows are never very wide

  static CF_DEVICE unsigned thread() { return kWide ? ptx::afresh(threadIdx.x) : threadIdx.x; }
  static CF_DEVICE int lane_row() { return thread() % kWarp / 4; }
  static CF_DEVICE int lane_column() { return thread() % 4; }
  static CF_DEVICE int warp_row() { return thread() / kWarp / kWarpColumns; }
  static CF_DEVICE int warp_column() { return thread() / kWarp % kWarpColumns; }
  // Where this thread's value (i, j) lies in the tile. Rows come in runs of 4, and columns in one run.
  static CF_DEVICE int row(int i) { return warp_row() * 8 * R + lane_row() * 4 + row_offset(i); }
  static CF_DEVICE int column(int j) { return (warp_column() * 4 + lane_column()) * R + j; }
  static CF_DEVICE constexpr int row_offset(int i) { return i / 4 * 32 + i % 4; }

  // Calls visit(value, thread row) for each of this thread's values whose row and column are equal.
  template <class Visit>
  static CF_DEVICE void on_diagonal(Values& values, Visit&& visit) {
    const int ahead = column(0) - row(0);
    CF_UNROLL
    for (int i = 0; i < R * R; ++i) {
      if (row_offset(i / R) - i % R == ahead) visit(values[i], i / R);
    }
  }

  // This thread's entries of an array with one entry per row of the tile.
  template <class U>
  static CF_DEVICE void load_rows(U (&values)[R], const U* per_row) {
    const U* first = per_row + row(0);
    CF_UNROLL
    for (int i = 0; i < R; i += 4) load_values<4>(values + i, first + row_offset(i));
  }
};

using WideFloat = Shape<float, 8>;
using LeanFloat = Shape<float, 8, true>;
using NarrowFloat = Shape<float, 4>;
using NarrowDouble = Shape<double, 4>;

// The four lanes that hold the same rows add up their sums. Lane t is left with those of the thread rows from t R / 4
// on, in its first R / 4 entries.
template <class T, int R>
CF_DEVICE void share_row_sums(T (&sums)[R]) {
  CF_UNROLL
  for (int bit = 2; bit > 0; bit /= 2) {
    const bool upper = (threadIdx.x & bit) != 0;
    CF_UNROLL
    for (int i = 0; i < R * bit / 4; ++i) {
      const T low = sums[i], high = sums[R * bit / 4 + i];
      sums[i] = (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, bit);
    }
  }
}

// Some features of one tile's packed rows of x and of y. A width of 0 stands for none.
template <class T>
struct PackedPair {
  const T *x, *y;
  int width;
};

// The first feature, for a step that finds the sums at 0 and may overwrite them.
struct AtStart {
  CF_DEVICE operator int() const { return 0; }
};

// Streams packed rows through two buffers in shared memory, so that one chunk is copied while another is used.
template <class S>
class Stager {
  using T = typename S::T;

 public:
  // The following sweep will not be over what the last one started on.
  CF_DEVICE void change_course() { started_ = false; }

  // Calls step(x chunk, y chunk, first feature, count, sums) over now(), and leaves the total in `sums`. During the
  // last step it starts on next(), for the following sweep. Both are functions, so that no address takes a register.
  template <class Now, class Next, class Step>
  CF_DEVICE void sweep(int width, Now&& now, Next&& next, typename S::Values& sums, Step&& step) {
    if (!started_) {
      ptx::wait_for_copies();  // a thread's copies always go to the same places, so it need not wait for the others
      start(buffer_, now(), 0);
    }
    started_ = true;
    typename S::Values earlier;
    clear(earlier);
    clear(sums);
    const auto take = [&](auto k) {
      ptx::wait_for_copies();
      __syncthreads();  // this chunk has landed, and nobody reads the other buffer any more
      const bool last = k + S::kChunk >= width;
      if (last) {
        start(buffer_ ^ 1, next(), 0);
      } else {
        start(buffer_ ^ 1, now(), k + S::kChunk);
      }
      const T* x = side(buffer_, 0);
      step(x, x + S::kSide, k, smaller(width - k, int{S::kChunk}), sums);
      buffer_ ^= 1;
      if (!S::kLean && !last && (k + S::kChunk) % kChain == 0) {
        add(earlier, sums);
        clear(sums);
      }
    };
    if constexpr (S::kLean) take(AtStart());
    for (int k = S::kLean ? S::kChunk : 0; k < width; k += S::kChunk) take(k);
    if (!S::kLean && width > kChain) add(sums, earlier);
  }

 private:
  static CF_DEVICE T* side(int buffer, int which) { return ptx::shared_memory<T>() + (2 * buffer + which) * S::kSide; }

  static CF_DEVICE void add(typename S::Values& to, const typename S::Values& from) {
    CF_UNROLL
    for (int i = 0; i < S::R * S::R; ++i) to[i] += from[i];
  }

  static CF_DEVICE void start(int buffer, const PackedPair<T> packed, int first) {
    constexpr int kCopiesPerFeature = S::kTile / Vector<T>::kSize;
    const unsigned thread = S::thread();
    const int k = thread / kCopiesPerFeature;
    // A chunk is contiguous once packed. All else is a constant offset, so a thread keeps few addresses in registers.
    const auto from = typename S::Offset{first} * S::kTile + thread * Vector<T>::kSize;
    const T *x = packed.x + from, *y = packed.y + from;
    T* to = side(buffer, 0) + k * S::kPitch + thread % kCopiesPerFeature * Vector<T>::kSize;
    CF_UNROLL
    for (int base = 0; base < S::kChunk; base += kThreads / kCopiesPerFeature) {
      if (k < packed.width - first - base) {
        ptx::copy_async<true>(to + base * S::kPitch, x + base * S::kTile);
        ptx::copy_async<false>(to + base * S::kPitch + S::kSide, y + base * S::kTile);
      }
    }
  }

  int buffer_ = 0;
  bool started_ = false;
};

template <class S, Metric M, bool Scaled, class T>
CF_DEVICE void add_features(const T* x, const T* y, const T* multipliers, int count, typename S::Values& s) {
  x += S::row(0), y += S::column(0);
  [[maybe_unused]] constexpr int kUnrolled = S::kLean ? 1 : 2;
#pragma unroll kUnrolled
  for (int k = 0; k < count; ++k) {
    T a[S::R], b[S::R];
    CF_UNROLL
    for (int i = 0; i < S::R; i += 4) load_values<4>(a + i, x + k * S::kPitch + S::row_offset(i));
    load_values<S::R>(b, y + k * S::kPitch);
    const T multiplier = Scaled ? multipliers[k] : 1;
    CF_UNROLL
    for (int i = 0; i < S::R * S::R; ++i) {
      if constexpr (Scaled) {
        s[i] = detail::metric_step<M, DeviceMath>(s[i], a[i / S::R], b[i % S::R], multiplier);
      } else {
        s[i] = detail::metric_step<M, DeviceMath>(s[i], a[i / S::R], b[i % S::R]);
      }
    }
  }
}

// The group's s from the raw values. Subtracting first keeps the accuracy promise on any data, with no guard.
template <class S, class Now, class Next>
CF_DEVICE void difference_tile(Stager<S>& stager, const DevicePlan& plan, const DeviceGroup& group, Now&& now,
                               Next&& next, typename S::Values& s) {
  using T = typename S::T;
  const T* multipliers = multipliers_of<T>(plan, group);
  const auto factor = static_cast<T>(group.common_factor);
  stager.sweep(group.width, now, next, s, [&](const T* x, const T* y, int first, int count, typename S::Values& sums) {
    if (factor != 0) return add_features<S, Metric::squared_l2, false>(x, y, multipliers, count, sums);
    visit_metric_in<T>(group.metric, [&](auto metric) {
      add_features<S, decltype(metric)::value, true>(x, y, multipliers + first, count, sums);
    });
  });
  CF_UNROLL
  for (int i = 0; i < S::R * S::R; ++i) s[i] *= factor != 0 ? factor : 1;
}

}  // namespace credal_fast::cuda
