// Squared distances by the expansion t = 2 u.v - |u|² - |v|², with the Gaussian and its sum fused into the register
// tile. common/guard.hpp says which pairs are suspect.
#pragma once

#include "cpu/simd/math.hpp"
#include "cpu/simd/multiply.hpp"
#include "cpu/simd/pack.hpp"

namespace credal_fast::detail::CF_ISA {

// Up to this width the sums start from the norms, which saves an addition. Beyond it they start from 0, where their
// partial sums, and so their rounding errors, are smaller.
constexpr int kWidestSeeded = 32;
constexpr int kExpBatch = 4;
static_assert(kExpBatch % 2 == 0, "a batch holds whole rows of the register tile");

template <class Product, Sink S, bool Seeded>
class Expander {
  using T = typename Product::Input;
  using Value = typename Product::Value;
  using Sum = typename Product::Sum;
  static_assert(sizeof(Value) == sizeof(T) && sizeof(Sum) == sizeof(T), "they share layouts, and the tile");

 public:
  CF_INLINE Expander(const Expansion<T>& expansion, T* tile)
      : e_(expansion),
        last_first_((expansion.operands.width - 1) / expansion.operands.chain * expansion.operands.chain),
        chain_(typed_operands(), last_first_),
        tile_(tile) {}

  CF_INLINE Expanded run() {
    const Operands<void>& operands = e_.operands;
    // A sum skips the register tiles below the diagonal; a stored tile needs them filled.
    const int skipped = S == Sink::gaussian_sum ? e_.diagonal : kNoDiagonal;
    if constexpr (!Seeded)
      multiply_chains<Product>(typed_operands(), last_first_, skipped, reinterpret_cast<Sum*>(tile_));
    for (int j = 0; j < operands.column_count; j += kRegisterColumns<T>) {
      const bool unchecked = e_.largest_norms[j / kRegisterColumns<T>] <= e_.unchecked_norm &&
                             j + kRegisterColumns<T> <= operands.column_count;
      const int whole_rows = unchecked ? least(operands.row_count, j - e_.diagonal) : 0;
      const int rows = rows_above<T>(operands.row_count, j, skipped);
      int i = 0;
      for (; i + kRegisterRows <= whole_rows; i += kRegisterRows) register_tile<false>(i, j);
      for (; i < rows; i += kRegisterRows) {
        if (!register_tile<true>(i, j)) return {-1, 0};
      }
    }
    return {suspects_, sum_lanes(total_) / kExp2Scale<T>};
  }

 private:
  CF_INLINE Operands<Value> typed_operands() const {
    const auto& [rows, columns, row_count, column_count, width, chain] = e_.operands;
    return {static_cast<const Value*>(rows), static_cast<const Value*>(columns), row_count, column_count, width, chain};
  }

  // Careful: there may be padding, the diagonal, suspects or exponents out of range. False if suspects overflow.
  template <bool Careful>
  CF_INLINE bool register_tile(int i, int j) {
    Registers<T> t = {};
    T* const at = tile_ + i * kStride + j;
    if constexpr (Seeded) {
      CF_FOR_REGISTERS(r, c, kRegisterRows) t[2 * r + c] = minus_norms(i + r, j + c * kLanes<T>);
      multiply<Product>(t, chain_.row(i), chain_.column(j), chain_.length);
    } else {
      Registers<Sum> sums = {};
      if (!Product::kScaled || e_.operands.width > kWidestSeeded) chain_.prefetch(i, j);
      multiply<Product>(sums, chain_.row(i), chain_.column(j), chain_.length);
      if (last_first_ > 0) {
        const Sum* earlier = reinterpret_cast<const Sum*>(at);
        CF_FOR_REGISTERS(r, c, kRegisterRows) sums[2 * r + c] += load(earlier + r * kStride + c * kLanes<T>);
      }
      CF_FOR_REGISTERS(r, c, kRegisterRows) {
        if constexpr (Product::kScaled) {
          t[2 * r + c] = Product::to_expansion(sums[2 * r + c], e_, i + r, j + c * kLanes<T>);
        } else {
          t[2 * r + c] = sums[2 * r + c] + minus_norms(i + r, j + c * kLanes<T>);
        }
      }
    }
    if constexpr (Careful) {
      if (__builtin_expect(j - (i + kRegisterRows - 1) <= e_.diagonal, 0)) leave_out_diagonal(t, i, j);
      if (__builtin_expect(has_suspect(t, j), 0) && !leave_out_suspects(t, i, j)) return false;
    }
    finish<Careful>(t, at);
    return true;
  }

  CF_INLINE Vec<T> minus_norms(int row, int column) const {
    return load(e_.column_minus_norms + column) + e_.row_minus_norms[row];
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
        batch = Math<T>::min(batch, T(0));
        batch = S == Sink::gaussian ? exp2_in_range(batch) : T(0) - batch;
        CF_UNROLL for (int b = 0; b < kExpBatch; ++b)
            store(at + (first + b) / 2 * kStride + b % 2 * kLanes<T>, batch.v[b]);
      }
    }
    if constexpr (S == Sink::gaussian_sum) total_ += fold_wide(sums[0] + sums[1]);
  }

  const Expansion<T> e_;
  const std::int64_t last_first_;  // the first packed value of the last chain
  const Chain<Value> chain_;
  T* const tile_;
  Vec<double> total_{};
  int suspects_ = 0;
};

template <class Product, Sink S, bool Seeded, class T>
__attribute__((noinline)) Expanded expand_with(const Expansion<T>& expansion, T* tile) {
  return Expander<Product, S, Seeded>(expansion, tile).run();
}

template <class Product, Sink S, class T>
CF_INLINE Expanded expand_into(const Expansion<T>& expansion, T* tile) {
  if constexpr (!Product::kScaled) {
    if (expansion.operands.width <= kWidestSeeded) return expand_with<Product, S, true>(expansion, tile);
  }
  return expand_with<Product, S, false>(expansion, tile);
}

template <class Product, class T = typename Product::Input>
Expanded expand(Sink sink, const Expansion<T>& expansion, T* tile) {
  switch (sink) {
    case Sink::gaussian_sum:
      return expand_into<Product, Sink::gaussian_sum>(expansion, tile);
    case Sink::gaussian:
      return expand_into<Product, Sink::gaussian>(expansion, tile);
    case Sink::distance:
      return expand_into<Product, Sink::distance>(expansion, tile);
  }
  __builtin_unreachable();
}

}  // namespace credal_fast::detail::CF_ISA
