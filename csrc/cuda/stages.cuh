// The shared metrics and profiles, on the registers of one thread.
#pragma once

#include "cuda/matrix.cuh"
#include "cuda/plan.hpp"

namespace credal_fast::cuda {

struct DeviceMath {
  static CF_DEVICE float exp2(float t) { return ptx::exp2_approximate(t); }
  static CF_DEVICE double exp2(double t) { return ::exp2(t); }
  static CF_DEVICE float log1p(float z) { return ::log1pf(z); }
  static CF_DEVICE double log1p(double z) { return ::log1p(z); }
  static CF_DEVICE float sqrt(float z) { return ::sqrtf(z); }
  static CF_DEVICE double sqrt(double z) { return ::sqrt(z); }
  static CF_DEVICE float abs(float z) { return ::fabsf(z); }
  static CF_DEVICE double abs(double z) { return ::fabs(z); }
  template <class T>
  static CF_DEVICE T inverse_or_zero(T z) {
    return z > 0 ? 1 / z : 0;
  }
  template <class T>
  static CF_DEVICE T min(T a, T b) {
    return smaller(a, b);
  }
};

template <class T>
CF_DEVICE const T* multipliers_of(const DevicePlan& plan, const DeviceGroup& group) {
  if constexpr (sizeof(T) == 4) {
    return plan.float_multipliers + group.first_feature;
  } else {
    return plan.multipliers + group.first_feature;
  }
}

// Calls visit(MetricTag<metric>()). A plan never asks for dot products in float32.
template <class T, class Visit>
CF_DEVICE void visit_metric_in(Metric metric, Visit&& visit) {
  detail::visit_metric(metric, [&](auto tag) {
    if constexpr (sizeof(T) == 8 || detail::is_distance(decltype(tag)::value)) visit(tag);
  });
}

template <class T, int Count>
CF_DEVICE void clear(T (&values)[Count]) {
  CF_UNROLL
  for (int i = 0; i < Count; ++i) values[i] = 0;
}

// values += weight * profile(factor * s)
template <class T, int Count>
CF_DEVICE void add_stage(const Stage& stage, const T (&s)[Count], T (&values)[Count]) {
  const auto weight = static_cast<T>(stage.weight), factor = static_cast<T>(stage.factor);
  const auto shape = static_cast<T>(stage.shape), offset = static_cast<T>(stage.offset);
  detail::visit_profile(stage.profile, [&](auto tag) {
    constexpr detail::Profile kProfile = decltype(tag)::value;
    if constexpr (sizeof(T) == 8 || kProfile != detail::Profile::power) {
      CF_UNROLL
      for (int i = 0; i < Count; ++i) {
        values[i] += weight * detail::Formula<kProfile>::template value<DeviceMath>(factor * s[i], shape, offset);
      }
    }
  });
}

template <class T, int Count>
CF_DEVICE void add_stages(const DevicePlan& plan, const DeviceGroup& group, const T (&s)[Count], T (&values)[Count]) {
  for (int stage = 0; stage < group.stages; ++stage) add_stage(plan.stages[group.first_stage + stage], s, values);
}

// The group's kernel values, for a large tile. It goes piece by piece, since a profile needs several registers a value.
template <class T, int Count>
CF_DEVICE void apply_stages(const DevicePlan& plan, const DeviceGroup& group, const T (&s)[Count], T (&values)[Count]) {
  constexpr int kPiece = 16;
  CF_UNROLL
  for (int first = 0; first < Count; first += kPiece) {
    T piece[kPiece], piece_values[kPiece] = {};
    CF_UNROLL
    for (int i = 0; i < kPiece; ++i) piece[i] = s[first + i];
    add_stages(plan, group, piece, piece_values);
    CF_UNROLL
    for (int i = 0; i < kPiece; ++i) values[first + i] = piece_values[i];
  }
}

}  // namespace credal_fast::cuda
