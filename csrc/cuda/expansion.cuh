// One tile of squared distances on the tensor cores, as |u|² + |v|² - 2 u.v for centred and scaled rows.
//
// TF32 has 11 significant bits, so each value is split into a high and a low part, and u.v is taken as
// low.high + high.low + high.high. The tensor cores truncate as they accumulate, which would bias a long sum. So each
// 8 features start from 0, smallest products first, and are added to the running sum by an ordinary, rounded addition.
#pragma once

#include "cuda/tiles.cuh"

namespace credal_fast::cuda {

CF_DEVICE void split_tf32(float value, float& high, float& low) {
  high = __uint_as_float((__float_as_uint(value) + 0x1000) & 0xffffe000);
  low = value - high;
}

// Adds 8 features. A warp's 64 x 32 values are 4 x 4 instructions (m, n). Row g + 8u of instruction m is the thread row
// 2m + u, and column c of instruction n is the warp's column 4c + n, so that operands are read 16 bytes at a time.
CF_DEVICE void add_products(const float* x, const float* y, WideFloat::Values& dots) {
  using S = WideFloat;
  float rows[2][8], b_high[4][2], b_low[4][2];
  CF_UNROLL
  for (int v = 0; v < 2; ++v) {
    const int feature = S::lane_column() + 4 * v;
    S::load_rows(rows[v], x + feature * S::kPitch);
    const Vector<float> columns = load_vector(y + feature * S::kPitch + S::warp_column() * 32 + S::lane_row() * 4);
    CF_UNROLL
    for (int n = 0; n < 4; ++n) split_tf32(columns.values[n], b_high[n][v], b_low[n][v]);
  }
  CF_UNROLL
  for (int m = 0; m < 4; ++m) {
    float a_high[4], a_low[4], c[4][4] = {};
    CF_UNROLL
    for (int r = 0; r < 4; ++r) split_tf32(rows[r / 2][2 * m + r % 2], a_high[r], a_low[r]);
    CF_UNROLL
    for (int n = 0; n < 4; ++n) ptx::mma_tf32(c[n], a_low, b_high[n]);
    CF_UNROLL
    for (int n = 0; n < 4; ++n) ptx::mma_tf32(c[n], a_high, b_low[n]);
    CF_UNROLL
    for (int n = 0; n < 4; ++n) ptx::mma_tf32(c[n], a_high, b_high[n]);
    CF_UNROLL
    for (int i = 0; i < 16; ++i) {
      const int n = i / 4, u = i % 4 / 2, v = i % 2;
      dots[(2 * m + u) * 8 + 4 * v + n] += c[n][v + 2 * u];
    }
  }
}

// The norms and the guard's limits, for the rows of one tile.
struct TileNorms {
  const float *x, *y, *least_safe;
};

// Returns false, in every thread, if the guard rejects any pair. `diagonal`: row i and column i are the same row.
CF_DEVICE bool expansion_tile(Stager<WideFloat>& stager, const PanelPair<float>& now, const PanelPair<float>& next,
                              const TileNorms& norms, bool diagonal, WideFloat::Values& s) {
  using S = WideFloat;
  float x_norms[8], y_norms[8], least_safe[8];
  // Early, since these alone are not in the cache; and one for each lane, since registers are scarce during the sweep.
  const float lane_norm = norms.y[S::warp_column() * kWarp + threadIdx.x % kWarp];
  stager.sweep(now, next, s, [](const float* x, const float* y, int, int count, S::Values& dots) {
#pragma unroll 1
    for (int k = 0; k < count; k += kMmaDepth) add_products(x + k * S::kPitch, y + k * S::kPitch, dots);
  });
  CF_UNROLL
  for (int j = 0; j < 8; ++j) y_norms[j] = __shfl_sync(kAllLanes, lane_norm, S::lane_column() * 8 + j);
  S::load_rows(x_norms, norms.x);
  S::load_rows(least_safe, norms.least_safe);
  bool rejected = false;
  CF_UNROLL
  for (int i = 0; i < 8; ++i) {
    CF_UNROLL
    for (int j = 0; j < 8; ++j) s[8 * i + j] = fmaxf(fmaf(-2, s[8 * i + j], x_norms[i] + y_norms[j]), 0);
    if (least_safe[i] > 0) {
      CF_UNROLL
      for (int j = 0; j < 8; ++j) rejected |= s[8 * i + j] < least_safe[i] && !(diagonal && S::row(i) == S::column(j));
    }
  }
  if (diagonal) {
    CF_UNROLL
    for (int i = 0; i < 64; ++i) s[i] = S::row(i / 8) == S::column(i % 8) ? 0 : s[i];
  }
  // The second vote changes nothing. It shows the compiler that a warp stays together, which frees registers.
  return !__any_sync(kAllLanes, __syncthreads_or(rejected));
}

}  // namespace credal_fast::cuda
