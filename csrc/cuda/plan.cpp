#include "cuda/plan.hpp"

#include <algorithm>
#include <cfloat>

#include "cuda/scan.hpp"

namespace credal_fast::cuda {
namespace {

// Gathers arrays, so that one copy takes them all to the device.
class Bundle {
 public:
  template <class T>
  std::size_t add(const std::vector<T>& values) {
    const std::size_t offset = (bytes_.size() + 15) / 16 * 16;
    const auto* first = reinterpret_cast<const char*>(values.data());
    bytes_.resize(offset);
    bytes_.insert(bytes_.end(), first, first + values.size() * sizeof(T));
    return offset;
  }
  const char* upload(Run& run) const { return run.upload(bytes_.data(), static_cast<Index>(bytes_.size())); }

 private:
  std::vector<char> bytes_;
};

}  // namespace

Prepared prepare(Run& run, detail::Plan plan, bool float64) {
  std::vector<DeviceGroup> groups;
  std::vector<Stage> stages;
  std::vector<Index> terms, columns;
  std::vector<double> multipliers;
  std::vector<float> float_multipliers;
  for (const detail::Group& group : plan.groups) {
    require(columns.size() + group.width() < (1u << 30), "the samples have too many columns for a CUDA device");
    const bool common = group.metric == Metric::squared_l2 && group.has_common_multiplier();
    groups.push_back({group.metric, static_cast<int>(columns.size()), static_cast<int>(group.width()),
                      static_cast<int>(stages.size()), static_cast<int>(group.stages.size()), group.columns.empty(),
                      group.has_bandwidth, common ? group.multipliers[0] * group.multipliers[0] : 0});
    stages.insert(stages.end(), group.stages.begin(), group.stages.end());
    terms.insert(terms.end(), group.terms.begin(), group.terms.end());
    for (Index k = 0; k < group.width(); ++k) {
      columns.push_back(group.column(k));
      multipliers.push_back(group.multipliers[k]);
      float_multipliers.push_back(static_cast<float>(std::min<double>(group.multipliers[k], FLT_MAX)));
    }
  }
  Bundle bundle;
  const std::size_t at[] = {bundle.add(groups),
                            bundle.add(stages),
                            bundle.add(columns),
                            bundle.add(multipliers),
                            bundle.add(float_multipliers),
                            bundle.add(terms)};
  const char* base = bundle.upload(run);
  const DevicePlan device{reinterpret_cast<const DeviceGroup*>(base + at[0]),
                          reinterpret_cast<const Stage*>(base + at[1]),
                          reinterpret_cast<const Index*>(base + at[5]),
                          reinterpret_cast<const Index*>(base + at[2]),
                          reinterpret_cast<const double*>(base + at[3]),
                          reinterpret_cast<const float*>(base + at[4]),
                          groups[0],
                          static_cast<int>(groups.size()),
                          static_cast<int>(columns.size()),
                          plan.is_plain_gaussian()};
  return {std::move(plan), device, float64};
}

Prepared prepare(Run& run, const Kernel& kernel, std::initializer_list<MatrixView> samples) {
  detail::Plan plan = detail::make_plan(kernel, samples.begin()->cols(), [&] { return half_ranges(run, samples); });
  bool float64 = plan.needs_float64 || run.options().precision == Precision::float64;
  for (const MatrixView& sample : samples) float64 |= sample.type() == ScalarType::float64;
  return prepare(run, std::move(plan), float64);
}

}  // namespace credal_fast::cuda
