// One tile of metric values, in the registers of a block, from direct differences.
//
// A block's 8 warps form a 2 x 4 grid, and a warp's lanes an 8 x 4 grid, which is the layout of a tensor-core result.
// Each thread holds R x R values in row-major order. Both ways to compute a tile fill the same registers, so that one
// can stand in for the other and a reduction need not know which ran.
#pragma once

#include "cuda/pack.hpp"
#include "cuda/stages.cuh"

namespace credal_fast::cuda {

constexpr int kWarpColumns = 4;

template <class Scalar, int Side>
struct Shape {
  using T = Scalar;
  static constexpr int R = Side;
  static constexpr int kTile = 16 * R;
  // The wide shape has no registers left to add up several groups, and is the one that fits the tensor cores.
  static constexpr bool kWide = R == 8;
  static constexpr int kChunk = 16;         // features per stage of the pipeline
  static constexpr int kPitch = kTile + 8;  // puts the four features that a quarter warp reads in different banks
  static constexpr int kSide = kChunk * kPitch;
  static constexpr std::size_t kStagingBytes = 4 * kSide * sizeof(T);  // x and y, twice

  using Values = T[R * R];

  static CF_DEVICE int lane_row() { return threadIdx.x % kWarp / 4; }
  static CF_DEVICE int lane_column() { return threadIdx.x % 4; }
  static CF_DEVICE int warp_row() { return threadIdx.x / kWarp / kWarpColumns; }
  static CF_DEVICE int warp_column() { return threadIdx.x / kWarp % kWarpColumns; }
  // Where this thread's value (i, j) lies in the tile. Rows come in runs of 4, and columns in one run.
  static CF_DEVICE int row(int i) { return ptx::afresh(warp_row() * 8 * R + lane_row() * 4) + i / 4 * 32 + i % 4; }
  static CF_DEVICE int column(int j) { return ptx::afresh((warp_column() * 4 + lane_column()) * R) + j; }

  // This thread's entries of an array with one entry per row of the tile.
  template <class U>
  static CF_DEVICE void load_rows(U (&values)[R], const U* per_row) {
    CF_UNROLL
    for (int i = 0; i < R; i += 4) load_values<4>(values + i, per_row + row(i));
  }
};

using WideFloat = Shape<float, 8>;
using NarrowFloat = Shape<float, 4>;
using NarrowDouble = Shape<double, 4>;

// Some features of one panel of x and one of y. A width of 0 stands for none.
template <class T>
struct PanelPair {
  const T *x, *y;
  int width;
};

// Streams panels through two buffers in shared memory, so that one chunk is copied while another is used.
template <class S>
class Stager {
  using T = typename S::T;

 public:
  // Calls step(x chunk, y chunk, first feature, count, sums) over `now`, and leaves the total in `sums`. During the
  // last step it starts on `next`, which is a guess: the following sweep may ask for something else.
  template <class Step>
  CF_DEVICE void sweep(const PanelPair<T>& now, const PanelPair<T>& next, typename S::Values& sums, Step&& step) {
    if (guessed_ != now.y) {
      ptx::wait_for_copies();  // a thread's copies always go to the same places, so this is all that a wrong guess
                               // needs
      start(buffer_, now, 0);
    }
    typename S::Values earlier;
    clear(earlier);
    clear(sums);
    for (int k = 0; k < now.width; k += S::kChunk) {
      ptx::wait_for_copies();
      __syncthreads();  // this chunk has landed, and nobody reads the other buffer any more
      const bool last = k + S::kChunk >= now.width;
      start(buffer_ ^ 1, last ? next : now, last ? 0 : k + S::kChunk);
      const T* x = side(buffer_, 0);
      step(x, x + S::kSide, k, smaller(now.width - k, int{S::kChunk}), sums);
      buffer_ ^= 1;
      if (!last && (k + S::kChunk) % kChain == 0) {
        add(earlier, sums);
        clear(sums);
      }
    }
    if (now.width > kChain) add(sums, earlier);
    guessed_ = next.width > 0 ? next.y : nullptr;
  }

 private:
  static CF_DEVICE T* side(int buffer, int which) { return ptx::shared_memory<T>() + (2 * buffer + which) * S::kSide; }

  static CF_DEVICE void add(typename S::Values& to, const typename S::Values& from) {
    CF_UNROLL
    for (int i = 0; i < S::R * S::R; ++i) to[i] += from[i];
  }

  static CF_DEVICE void start(int buffer, const PanelPair<T> panels, int first) {
    constexpr int kCopiesPerFeature = S::kTile / Vector<T>::kSize;
    const int k = threadIdx.x / kCopiesPerFeature;
    // A chunk is contiguous in a panel. All else is a constant offset, so a thread keeps few addresses in registers.
    const Index from = Index{first} * S::kTile + threadIdx.x * Vector<T>::kSize;
    const T *x = panels.x + from, *y = panels.y + from;
    T* to = side(buffer, 0) + k * S::kPitch + threadIdx.x % kCopiesPerFeature * Vector<T>::kSize;
    CF_UNROLL
    for (int base = 0; base < S::kChunk; base += kThreads / kCopiesPerFeature) {
      if (k < panels.width - first - base) {
        ptx::copy_async(to + base * S::kPitch, x + base * S::kTile);
        ptx::copy_async(to + base * S::kPitch + S::kSide, y + base * S::kTile);
      }
    }
  }

  int buffer_ = 0;
  const T* guessed_ = nullptr;  // a block keeps its panel of x, so the one of y identifies a pair
};

template <class S, Metric M, bool Scaled, class T>
CF_DEVICE void add_features(const T* x, const T* y, const T* multipliers, int count, typename S::Values& s) {
#pragma unroll 2
  for (int k = 0; k < count; ++k) {
    T a[S::R], b[S::R];
    S::load_rows(a, x + k * S::kPitch);
    load_values<S::R>(b, y + k * S::kPitch + S::column(0));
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
template <class S, class T>
CF_DEVICE void difference_tile(Stager<S>& stager, const DevicePlan& plan, const DeviceGroup& group,
                               const PanelPair<T>& now, const PanelPair<T>& next, typename S::Values& s) {
  const T* multipliers = multipliers_of<T>(plan, group);
  const auto factor = static_cast<T>(group.common_factor);
  stager.sweep(now, next, s, [&](const T* x, const T* y, int first, int count, typename S::Values& sums) {
    if (factor != 0) return add_features<S, Metric::squared_l2, false>(x, y, multipliers, count, sums);
    visit_metric<T>(group.metric, [&](auto metric) {
      add_features<S, decltype(metric)::value, true>(x, y, multipliers + first, count, sums);
    });
  });
  if (factor != 0) {
    CF_UNROLL
    for (int i = 0; i < S::R * S::R; ++i) s[i] *= factor;
  }
}

}  // namespace credal_fast::cuda
