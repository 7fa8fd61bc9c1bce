// Squared distances by the expansion t = 2 u.v - |u|² - |v|², with the Gaussian and its sum fused into the register
// tile. common/guard.hpp says which pairs are suspect.
#pragma once

#include "cpu/simd/chains.hpp"
#include "cpu/simd/math.hpp"
#include "cpu/simd/pack.hpp"

namespace credal_fast::detail::CF_ISA {

constexpr int kExpBatch = 4;
static_assert(kExpBatch % 2 == 0, "a batch holds whole rows of the register tile");

// `Dots` supplies the dot products of one tile, a register tile at a time and column after column. It has:
//   Dots(operands, diagonal, tile)     it may skip pairs with column - row <= diagonal, and keep sums in the tile
//   start_columns(j)
//   expansions(t, expansion, i, j)     sets t for the register tile at row i and column j
//   kClamped                           whether a t above 0 is cut to 0
template <class Dots, Sink S>
class Expander {
  using T = typename Dots::Input;

 public:
  CF_INLINE Expander(const Expansion<T>& expansion, T* tile)
      : e_(expansion), dots_(e_.operands, e_.diagonal, tile), tile_(tile) {}

  CF_INLINE Expanded run() {
    const Operands<void>& operands = e_.operands;
    for (int j = 0; j < operands.column_count; j += kRegisterColumns<T>) {
      const bool unchecked = e_.largest_norms[j / kRegisterColumns<T>] <= e_.unchecked_norm &&
                             j + kRegisterColumns<T> <= operands.column_count;
      const int whole_rows = unchecked ? least(operands.row_count, j - e_.diagonal) : 0;
      const int rows = rows_above<T>(operands.row_count, j, e_.diagonal);
      dots_.start_columns(j);
      int i = 0;
      for (; i + kRegisterRows <= whole_rows; i += kRegisterRows) register_tile<false>(i, j);
      for (; i < rows; i += kRegisterRows) {
        if (!register_tile<true>(i, j)) return {-1, 0};
      }
    }
    if constexpr (S != Sink::gaussian_sum) fill_skipped();
    return {suspects_, sum_lanes(total_) / kExp2Scale<T>};
  }

 private:
  // The register tiles that lie wholly below the diagonal.
  CF_INLINE void fill_skipped() const {
    const int rows = e_.operands.row_count;
    const Vec<T> left_out = splat(S == Sink::distance ? -kLeftOut<T> : T(0));
    for (int j = 0; j < e_.operands.column_count; j += kRegisterColumns<T>) {
      const int first = round_up(larger(rows_above<T>(rows, j, e_.diagonal), 0), kRegisterRows);
      for (int i = first; i < round_up(rows, kRegisterRows); ++i) {
        store(tile_ + i * kStride + j, left_out);
        store(tile_ + i * kStride + j + kLanes<T>, left_out);
      }
    }
  }

  // Careful: there may be padding, the diagonal, suspects or exponents out of range. False if suspects overflow.
  template <bool Careful>
  CF_INLINE bool register_tile(int i, int j) {
    Registers<T> t = {};
    dots_.expansions(t, e_, i, j);
    if constexpr (Careful) {
      if (__builtin_expect(j - (i + kRegisterRows - 1) <= e_.diagonal, 0)) leave_out_diagonal(t, i, j);
      if (__builtin_expect(has_suspect(t, j), 0) && !leave_out_suspects(t, i, j)) return false;
    }
    finish<Careful>(t, tile_ + i * kStride + j);
    return true;
  }

  CF_INLINE void leave_out_diagonal(Registers<T>& t, int i, int j) const {
    const Vec<T> offsets = lane_numbers<T>() + T(j - i - e_.diagonal);
    CF_FOR_REGISTERS(r, c, kRegisterRows) {
      t[2 * r + c] = offsets > T(r - c * kLanes<T>) ? t[2 * r + c] : splat(kLeftOut<T>);
    }
  }

  CF_INLINE bool has_suspect(const Registers<T>& t, int j) const {
    unsigned found = 0;
    CF_UNROLL for (int c = 0; c < 2; ++c) {
      Vec<T> nearest = t[c];
      CF_UNROLL for (int r = 1; r < kRegisterRows; ++r) nearest = larger(nearest, t[2 * r + c]);
      found |= lanes_above<T>(nearest, load(e_.limits + j + c * kLanes<T>));
    }
    return found != 0;
  }

  CF_INLINE bool leave_out_suspects(Registers<T>& t, int i, int j) {
    unsigned lanes[kRegisterRows] = {};
    CF_FOR_REGISTERS(r, c, kRegisterRows) {
      const Vec<T> limits = load(e_.limits + j + c * kLanes<T>);
      lanes[r] |= lanes_above<T>(t[2 * r + c], limits) << (c * kLanes<T>);
      t[2 * r + c] = t[2 * r + c] > limits ? splat(kLeftOut<T>) : t[2 * r + c];
    }
    for (int r = 0; r < kRegisterRows; ++r) {
      for (unsigned rest = lanes[r]; rest != 0; rest &= rest - 1) {
        if (suspects_ == e_.capacity) return false;
        e_.suspects[suspects_++] = {std::uint8_t(i + r), std::uint8_t(j + __builtin_ctz(rest))};
      }
    }
    return true;
  }

  template <bool Careful>
  CF_INLINE void finish(const Registers<T>& t, T* at) {
    [[maybe_unused]] Vec<T> sums[2] = {};
    CF_UNROLL for (int first = 0; first < 2 * kRegisterRows; first += kExpBatch) {
      Batch<T, kExpBatch> batch;
      CF_UNROLL for (int b = 0; b < kExpBatch; ++b) batch.v[b] = t[first + b];
      if constexpr (Careful && S != Sink::distance) batch = clamp_exponent(batch);
      if constexpr (S == Sink::gaussian_sum) {
        const Exp2Parts<T, kExpBatch> parts = exp2_parts(batch);
        CF_UNROLL for (int b = 0; b < kExpBatch; ++b) sums[b % 2] += parts.fraction.v[b] * parts.power.v[b];
      } else {
        if constexpr (Dots::kClamped) batch = Math<T>::min(batch, T(0));
        batch = S == Sink::gaussian ? exp2_in_range(batch) : T(0) - batch;
        CF_UNROLL for (int b = 0; b < kExpBatch; ++b)
            store(at + (first + b) / 2 * kStride + b % 2 * kLanes<T>, batch.v[b]);
      }
    }
    if constexpr (S == Sink::gaussian_sum) total_ += fold_wide(sums[0] + sums[1]);
  }

  const Expansion<T> e_;
  Dots dots_;
  T* const tile_;
  Vec<double> total_{};
  int suspects_ = 0;
};

template <class Dots, Sink S, class T>
__attribute__((noinline)) Expanded expand_into(const Expansion<T>& expansion, T* tile) {
  return Expander<Dots, S>(expansion, tile).run();
}

template <class Dots, class T = typename Dots::Input>
Expanded expand(Sink sink, const Expansion<T>& expansion, T* tile) {
  switch (sink) {
    case Sink::gaussian_sum:
      return expand_into<Dots, Sink::gaussian_sum>(expansion, tile);
    case Sink::gaussian:
      return expand_into<Dots, Sink::gaussian>(expansion, tile);
    case Sink::distance:
      return expand_into<Dots, Sink::distance>(expansion, tile);
  }
  __builtin_unreachable();
}

}  // namespace credal_fast::detail::CF_ISA
