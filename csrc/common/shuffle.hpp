// A seeded permutation of 0..count-1 of which any place can be computed alone, so that no order is stored.
// credal_fast/_backends/shuffle.py defines it, and tests hold the two to the same numbers.
#pragma once

#include "common/philox.hpp"
#include "credal_fast/views.hpp"

namespace credal_fast::detail {

class Shuffle {
 public:
  CF_INLINE Shuffle(Index count, std::uint64_t seed, std::uint64_t stream)
      : count_(count), rounds_(count <= 1024 ? kMostRounds : 6) {
    while ((count - 1) >> (2 * low_bits_ + 1) > 0) ++low_bits_;
    highs_ = static_cast<std::uint32_t>(((count - 1) >> low_bits_) + 1);
    if (highs_ < 4) highs_ = 4;
    Philox random(seed, stream);
    for (int round = 0; round < rounds_; ++round) keys_[round] = static_cast<std::uint32_t>(random.next() >> 32);
  }

  CF_INLINE Index operator[](Index place) const {
    do step<1>(&place);
    while (place >= count_);
    return place;
  }

  // Writes the places first, ..., first + count - 1 of the permutation.
  CF_INLINE void fill(Index first, Index count, Index* out) const {
    constexpr int kBatch = 32;
    Index batch[kBatch];
    for (Index done = 0; done < count; done += kBatch) {
      for (int i = 0; i < kBatch; ++i) batch[i] = first + done + i;
      step<kBatch>(batch);
      for (int i = 0; i < kBatch && done + i < count; ++i)
        out[done + i] = batch[i] < count_ ? batch[i] : (*this)[batch[i]];
    }
  }

 private:
  static constexpr int kMostRounds = 24;

  static CF_INLINE std::uint32_t mix(std::uint32_t half, std::uint32_t key) {
    const std::uint32_t spread = (half ^ key) * 0x9E3779B1u;
    return (spread ^ spread >> 15) * 0x85EBCA77u;
  }

  // One pass through the Feistel network, for N numbers at once so that the compiler can use vectors.
  template <int N>
  CF_INLINE void step(Index* numbers) const {
    const std::uint32_t mask = (1u << low_bits_) - 1, highs = highs_;
    const int unused_bits = 32 - low_bits_;
    std::uint32_t high[N], low[N];
    for (int i = 0; i < N; ++i) {
      high[i] = static_cast<std::uint32_t>(numbers[i] >> low_bits_);
      low[i] = static_cast<std::uint32_t>(numbers[i]) & mask;
    }
    for (int round = 0; round < rounds_; round += 2) {
      const std::uint32_t first_key = keys_[round], second_key = keys_[round + 1];
      for (int i = 0; i < N; ++i) {
        const std::uint32_t sum =
            high[i] + static_cast<std::uint32_t>(std::uint64_t{mix(low[i], first_key)} * highs >> 32);
        high[i] = sum >= highs ? sum - highs : sum;
        low[i] = (low[i] + (mix(high[i], second_key) >> unused_bits)) & mask;
      }
    }
    for (int i = 0; i < N; ++i) numbers[i] = Index{high[i]} << low_bits_ | low[i];
  }

  Index count_;
  int rounds_, low_bits_ = 2;
  std::uint32_t highs_ = 0, keys_[kMostRounds] = {};
};

}  // namespace credal_fast::detail
