// Philox4x64-10 (Salmon, Moraes, Dror and Shaw, 2011): the same words as numpy.random.Philox with the same key.
#pragma once

#include <cstdint>

#include "common/inline.hpp"

namespace credal_fast::detail {

// The uses of a seed, as credal_fast/_backends/random.py numbers them.
enum Stream : std::uint64_t { kShuffleX = 0, kShuffleY = 1, kBandwidthDirection = 2, kPooledRows = 4 };

constexpr std::uint64_t kFirstLabelStream = std::uint64_t{1} << 32;

CF_INLINE std::uint64_t multiply_high(std::uint64_t a, std::uint64_t b) {
#if defined(__CUDA_ARCH__)
  return __umul64hi(a, b);
#else
  return static_cast<std::uint64_t>((static_cast<__uint128_t>(a) * b) >> 64);
#endif
}

class Philox {
 public:
  CF_INLINE Philox(std::uint64_t seed, std::uint64_t stream) : seed_(seed), stream_(stream) {}

  CF_INLINE std::uint64_t next() {
    if (position_ % 4 == 0) fill(position_ / 4 + 1);
    return words_[position_++ % 4];
  }

  // Uniform on 0..count-1, up to a bias of count / 2^64.
  CF_INLINE std::uint64_t below(std::uint64_t count) { return multiply_high(next(), count); }

  CF_INLINE double uniform() { return static_cast<double>(next() >> 11) * 0x1p-53; }

 private:
  CF_INLINE void fill(std::uint64_t counter) {
    constexpr std::uint64_t kFirst = 0xD2E7470EE14C6C93, kSecond = 0xCA5A826395121157;
    std::uint64_t a = counter, b = 0, c = 0, d = 0, key0 = seed_, key1 = stream_;
    for (int round = 0; round < 10; ++round) {
      const std::uint64_t next_a = multiply_high(kSecond, c) ^ b ^ key0, next_c = multiply_high(kFirst, a) ^ d ^ key1;
      b = kSecond * c;
      d = kFirst * a;
      a = next_a;
      c = next_c;
      key0 += 0x9E3779B97F4A7C15;
      key1 += 0xBB67AE8584CAA73B;
    }
    words_[0] = a;
    words_[1] = b;
    words_[2] = c;
    words_[3] = d;
  }

  std::uint64_t seed_, stream_, position_ = 0;
  std::uint64_t words_[4] = {};
};

}  // namespace credal_fast::detail
