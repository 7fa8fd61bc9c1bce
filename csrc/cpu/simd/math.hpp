// Elementary functions on batches of vectors. A batch takes each step on all its vectors before the next step, so that
// the latency of one polynomial hides behind the others.
#pragma once

#include "cpu/simd/vector.hpp"

namespace credal_fast::detail::CF_ISA {

template <class T, int N>
struct Batch {
  Vec<T> v[N];

#define CF_BATCH_OPERATOR(op)                                        \
  friend CF_INLINE Batch operator op(Batch a, const Batch& b) {      \
    CF_UNROLL for (int i = 0; i < N; ++i) a.v[i] = a.v[i] op b.v[i]; \
    return a;                                                        \
  }                                                                  \
  friend CF_INLINE Batch operator op(Batch a, T b) {                 \
    CF_UNROLL for (int i = 0; i < N; ++i) a.v[i] = a.v[i] op b;      \
    return a;                                                        \
  }                                                                  \
  friend CF_INLINE Batch operator op(T a, Batch b) {                 \
    CF_UNROLL for (int i = 0; i < N; ++i) b.v[i] = a op b.v[i];      \
    return b;                                                        \
  }
  CF_BATCH_OPERATOR(+)
  CF_BATCH_OPERATOR(-)
  CF_BATCH_OPERATOR(*)
  CF_BATCH_OPERATOR(/)
#undef CF_BATCH_OPERATOR

  friend CF_INLINE Batch operator-(Batch a) {
    CF_UNROLL for (int i = 0; i < N; ++i) a.v[i] = -a.v[i];
    return a;
  }
};

// 2^t = fraction * power / kExp2Scale<T>, left as a product so that a sum can fuse the multiplication.
template <class T, int N>
struct Exp2Parts {
  Batch<T, N> fraction, power;
};

// Scaling the float32 polynomial to a leading coefficient of 1 turns one multiply-add into an addition, which runs on
// other ports. The scale is a whole number, so that sums of 2^0 stay exact.
template <class T>
constexpr T kExp2Scale = sizeof(T) == 4 ? 754 : 1;

// For -bias <= t <= bias. At -bias the power's exponent field is 0, which makes the result exactly 0.
template <class T, int N>
CF_INLINE Exp2Parts<T, N> exp2_parts(const Batch<T, N>& t) {
  // Adding this leaves round(t) + bias in the lowest bits.
  constexpr T kShifter = T(3) * T(1ull << (Format<T>::kMantissa - 1)) + T(Format<T>::kBias);
  Batch<T, N> power = t + kShifter;
  const Batch<T, N> f = t - (power - kShifter);
  CF_UNROLL for (int i = 0; i < N; ++i) power.v[i] = Vec<T>(BitVec<T>(power.v[i]) << Format<T>::kMantissa);
  // Minimax for 2^f on [-1/2, 1/2], exact at 0. The relative errors are 9.2e-8 and 2.2e-16.
  if constexpr (sizeof(T) == 4) {
    return {((((f + 7.2923314f) * f + 41.852582f) * f + 181.12770f) * f + 522.63282f) * f + 754.0f, power};
  } else {
    Batch<T, N> p = ((f * 7.038190089869065e-09 + 1.0208329383581236e-07) * f + 1.3215653585718992e-06) * f;
    p = (((p + 1.5252659395591801e-05) * f + 0.000154035299941427) * f + 0.0013333558225853263) * f;
    p = (((p + 0.009618129107983335) * f + 0.0555041086644815) * f + 0.240226506959091) * f;
    return {(p + 0.6931471805599492) * f + 1.0, power};
  }
}

template <class T, int N>
CF_INLINE Batch<T, N> clamp_exponent(Batch<T, N> t) {
  CF_UNROLL for (int i = 0; i < N; ++i) t.v[i] = larger(t.v[i], splat(T(-Format<T>::kBias)));
  return t;
}

// 2^t for -bias <= t <= 0: at most 1, and exactly 1 at 0.
template <class T, int N>
CF_INLINE Batch<T, N> exp2_in_range(const Batch<T, N>& t) {
  static_assert(kExp2Scale<T> * (1 / kExp2Scale<T>) == 1);
  const Exp2Parts<T, N> parts = exp2_parts(t);
  return parts.fraction * (1 / kExp2Scale<T>)*parts.power;
}

// What the shared metrics and profiles ask for.
template <class T>
struct Math {
  static CF_INLINE Vec<T> abs(Vec<T> v) { return Vec<T>(BitVec<T>(v) & (~typename Format<T>::Bits(0) >> 1)); }
  static CF_INLINE T abs(T x) { return x < 0 ? -x : x; }

  template <int N>
  static CF_INLINE Batch<T, N> min(Batch<T, N> a, T b) {
    CF_UNROLL for (int i = 0; i < N; ++i) a.v[i] = smaller(a.v[i], splat(b));
    return a;
  }

  template <int N>
  static CF_INLINE Batch<T, N> sqrt(Batch<T, N> a) {
    CF_UNROLL for (int i = 0; i < N; ++i) a.v[i] = square_root<T>(a.v[i]);
    return a;
  }

  template <int N>
  static CF_INLINE Batch<T, N> inverse_or_zero(Batch<T, N> a) {
    CF_UNROLL for (int i = 0; i < N; ++i) a.v[i] = a.v[i] > T(0) ? T(1) / a.v[i] : Vec<T>{};
    return a;
  }

  template <int N>
  static CF_INLINE Batch<T, N> exp2(const Batch<T, N>& t) {
    return exp2_in_range(clamp_exponent(t));
  }

  // 1 + z = 2^e (1 + f) with 1 + f within a factor sqrt 2 of 1, and log(1 + f) = 2 atanh(f / (2 + f)).
  template <int N>
  static CF_INLINE Batch<T, N> log1p(const Batch<T, N>& z) {
    constexpr int kMantissa = Format<T>::kMantissa;
    const Vec<T> whole = splat(T(1ull << kMantissa));  // integers OR-ed into this read as floating-point numbers
    Batch<T, N> e, f;
    CF_UNROLL for (int i = 0; i < N; ++i) {
      const BitVec<T> bits = BitVec<T>(z.v[i] + T(1));
      const BitVec<T> exponent = (bits - BitVec<T>(splat(T(0.70710678118654752)))) >> kMantissa;
      e.v[i] = Vec<T>(exponent | BitVec<T>(whole)) - whole;
      // Where e is 0, f is z itself, whose low digits 1 + z has lost.
      f.v[i] = e.v[i] > T(0) ? Vec<T>(bits - (exponent << kMantissa)) - T(1) : z.v[i];
    }
    const Batch<T, N> q = f / (f + T(2)), square = q * q;
    constexpr int kLastPower = sizeof(T) == 4 ? 9 : 19;
    Batch<T, N> series = square * T(2.0 / kLastPower) + T(2.0 / (kLastPower - 2));
    CF_UNROLL for (int power = kLastPower - 4; power > 0; power -= 2) series = series * square + T(2.0 / power);
    return series * q + e * T(0.69314718055994531);
  }
};

}  // namespace credal_fast::detail::CF_ISA
