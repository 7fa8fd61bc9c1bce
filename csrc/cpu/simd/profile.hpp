// Profiles, applied to a tile in cache.
#pragma once

#include "cpu/isa.hpp"
#include "cpu/simd/math.hpp"

namespace credal_fast::detail::CF_ISA {

template <class T, Profile P, int N>
CF_INLINE void profile_batch(const T (&parameters)[4], const T* s, bool accumulate, T* values) {
  const auto [weight, factor, shape, offset] = parameters;
  Batch<T, N> batch;
  CF_UNROLL for (int b = 0; b < N; ++b) batch.v[b] = load(s + b * kLanes<T>);
  batch = Formula<P>::template value<Math<T>>(batch * factor, shape, offset) * weight;
  if (accumulate) {
    CF_UNROLL for (int b = 0; b < N; ++b) batch.v[b] += load(values + b * kLanes<T>);
  }
  CF_UNROLL for (int b = 0; b < N; ++b) store(values + b * kLanes<T>, batch.v[b]);
}

template <class T, Profile P>
__attribute__((noinline)) void profile_with(const Stage& stage, const T* s, int rows, int columns, bool accumulate,
                                            T* values) {
  const T parameters[4] = {T(stage.weight), T(stage.factor), T(stage.shape), T(stage.offset)};
  for (int i = 0; i < rows; ++i, s += kStride, values += kStride) {
    int j = 0;
    for (; j + kRegisterColumns<T> < columns; j += 2 * kRegisterColumns<T>)
      profile_batch<T, P, 4>(parameters, s + j, accumulate, values + j);
    if (j < columns) profile_batch<T, P, 2>(parameters, s + j, accumulate, values + j);
  }
}

template <class T>
void profile(const Stage& stage, const T* s, int rows, int columns, bool accumulate, T* values) {
  visit_profile(stage.profile,
                [&](auto tag) { profile_with<T, tag.value>(stage, s, rows, columns, accumulate, values); });
}

}  // namespace credal_fast::detail::CF_ISA
