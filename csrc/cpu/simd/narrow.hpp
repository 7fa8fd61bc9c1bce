// float16, bfloat16 and bytes as floats. Every value is kept exactly, so all instruction sets agree.
#pragma once

#include "cpu/isa.hpp"
#include "cpu/simd/vector.hpp"

namespace credal_fast::detail::CF_ISA {

template <class Narrow>
using NarrowVec = typename VectorOf<Narrow, kLanes<float> * sizeof(Narrow)>::type;

// One vector's worth of integers, as 32-bit ones. GCC would convert in several steps.
template <class Narrow>
CF_INLINE Vec<std::int32_t> load_extended(const Narrow* from) {
  using Extended = Vec<std::int32_t>;
  [[maybe_unused]] constexpr bool kSigned = Narrow(-1) < 0;
#if defined(CF_X86) && CF_VECTOR_BYTES == 64
  const auto* at = static_cast<const void*>(from);
  if constexpr (sizeof(Narrow) == 2) {
    return Extended(_mm512_maskz_cvtepu16_epi32(0xFFFF, _mm256_loadu_si256(static_cast<const __m256i*>(at))));
  }
  const __m128i bytes = _mm_loadu_si128(static_cast<const __m128i*>(at));
  return Extended(kSigned ? _mm512_maskz_cvtepi8_epi32(0xFFFF, bytes) : _mm512_maskz_cvtepu8_epi32(0xFFFF, bytes));
#elif defined(CF_X86) && CF_VECTOR_BYTES == 32
  const auto* at = reinterpret_cast<const __m128i*>(from);
  if constexpr (sizeof(Narrow) == 2) return Extended(_mm256_cvtepu16_epi32(_mm_loadu_si128(at)));
  return Extended(kSigned ? _mm256_cvtepi8_epi32(_mm_loadl_epi64(at)) : _mm256_cvtepu8_epi32(_mm_loadl_epi64(at)));
#else
  NarrowVec<Narrow> values;
  __builtin_memcpy(&values, from, sizeof values);
  return __builtin_convertvector(values, Extended);
#endif
}

template <class Byte>
CF_INLINE Vec<float> from_bytes(const Byte* from) {
  return __builtin_convertvector(load_extended(from), Vec<float>);
}

CF_INLINE Vec<float> from_bfloat16(const std::uint16_t* from) {
  return Vec<float>(BitVec<float>(load_extended(from)) << 16);
}

CF_INLINE Vec<float> from_float16(const std::uint16_t* from) {
#if defined(CF_X86) && CF_VECTOR_BYTES == 64
  return _mm512_maskz_cvtph_ps(0xFFFF, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#elif defined(CF_X86) && CF_VECTOR_BYTES == 32 && defined(__F16C__)
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#else
  // A subnormal counts units of 2^-24. No float on the way is subnormal, since the thread may flush those to zero.
  using Bits = Vec<std::int32_t>;
  const Bits half = load_extended(from), magnitude = half & 0x7FFF;
  const Bits subnormal = Bits(__builtin_convertvector(magnitude, Vec<float>) * 0x1p-24f);
  const Bits normal = ((magnitude << 13) + ((127 - 15) << 23)) | ((magnitude >= 0x7C00) & 0x7F800000);
  return Vec<float>(BitVec<float>(magnitude < 0x400 ? subnormal : normal) | BitVec<float>(half ^ magnitude) << 16);
#endif
}

template <class Narrow, Vec<float> (*Convert)(const Narrow*)>
CF_INLINE void widen_rows_with(const void* const* rows, int count, std::int64_t width, float* out) {
  constexpr int kStep = kLanes<float>;
  for (int i = 0; i < count; ++i, out += width) {
    const auto* row = static_cast<const Narrow*>(rows[i]);
    if (width >= kStep) {
      for (std::int64_t k = 0; k < width - kStep; k += kStep) store(out + k, Convert(row + k));
      store(out + width - kStep, Convert(row + width - kStep));  // it may overlap the vector before it
    } else {
      Narrow padded[kStep] = {};
      __builtin_memcpy(padded, row, width * sizeof(Narrow));
      const Vec<float> values = Convert(padded);
      __builtin_memcpy(out, &values, width * sizeof(float));
    }
  }
}

inline void widen_rows(ScalarType type, const void* const* rows, int count, std::int64_t width, float* out) {
  if (type == ScalarType::float16) return widen_rows_with<std::uint16_t, from_float16>(rows, count, width, out);
  if (type == ScalarType::bfloat16) return widen_rows_with<std::uint16_t, from_bfloat16>(rows, count, width, out);
  if (type == ScalarType::int8) return widen_rows_with<std::int8_t, from_bytes>(rows, count, width, out);
  widen_rows_with<std::uint8_t, from_bytes>(rows, count, width, out);
}

}  // namespace credal_fast::detail::CF_ISA
