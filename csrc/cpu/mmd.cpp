// The estimators, the witness function and Reference, from the engine's public sums and products.
#include "credal_fast/mmd.hpp"

#include "common/checks.hpp"
#include "common/estimators.hpp"
#include "cpu/engine.hpp"
#include "cpu/paired.hpp"
#include "cpu/rounding.hpp"
#include "cpu/run.hpp"
#include "cpu/scaled.hpp"
#include "credal_fast/gram.hpp"

namespace credal_fast {

using namespace detail;

namespace {

// The options of the steps that sum K(x, x), K(y, y) and K(x, y), all in one precision.
struct Steps {
  Steps(MatrixView x, MatrixView y, const Options& options, bool float64, bool x_is_summed = false) {
    const auto m = static_cast<double>(x.rows()), n = static_cast<double>(y.rows());
    const double x_work = x_is_summed ? 0 : m * m, total = x_work + n * n + 2 * m * n;
    within_x = step_options(options, 0, x_work / total);
    within_y = step_options(options, x_work / total, (x_work + n * n) / total);
    cross = step_options(options, (x_work + n * n) / total, 1);
    const Precision narrow = options.precision == Precision::int8 ? Precision::int8 : Precision::averaged;
    within_x.precision = within_y.precision = cross.precision = float64 ? Precision::float64 : narrow;
  }
  Options within_x, within_y, cross;
};

double paired_mmd2(MatrixView x, MatrixView y, const Kernel& kernel, const Estimate& estimate, Index size,
                   const Options& options) {
  OrderedSample a{x}, b{y};
  if (estimate.shuffle) {
    a.shuffle.emplace(x.rows(), estimate.seed, kShuffleX);
    b.shuffle.emplace(y.rows(), estimate.seed, kShuffleY);
  }
  const Options checked = step_options(options, 0, 1);
  return estimate.estimator == Estimator::linear
             ? mean_of_terms(ordered_linear_terms(a, b, kernel, checked))
             : mean_of_blocks(ordered_block_sums(a, b, kernel, size, checked), size);
}

}  // namespace

double mmd2(MatrixView x, MatrixView y, const Kernel& kernel, const Estimate& estimate, const Options& options) {
  check_samples(x, y, options);
  const Estimator estimator = estimate.estimator;
  if (const Index size = check_estimate(estimate, x.rows(), y.rows())) {
    return paired_mmd2(x, y, kernel, estimate, size, options);
  }
  const RowWeights wx(estimate.x_weights, "x_weights", x.rows(), estimator);
  const RowWeights wy(estimate.y_weights, "y_weights", y.rows(), estimator);
  const auto combine = [&](const BlockSums& sums) {
    return combine_means(wx.mean(sums.x, estimator), wy.mean(sums.y, estimator), sums.cross / (wx.total() * wy.total()),
                         estimator, kernel);
  };
  if (const auto sums = byte_sums(x, y, kernel, wx.values(), wy.values(), step_options(options, 0, 1)))
    return combine(*sums);
  const Steps steps(x, y, options, wants_float64(x, y, options) || wx.needs_float64() || wy.needs_float64());
  return combine({self_sums(x, kernel, wx.values(), steps.within_x), self_sums(y, kernel, wy.values(), steps.within_y),
                  cross_sum(x, y, kernel, wx.values(), wy.values(), steps.cross)});
}

std::vector<double> witness(MatrixView x, MatrixView y, MatrixView at, const Kernel& kernel, const Options& options) {
  check_samples(x, y, options);
  require_same_width(x, "x", at, "at");
  check_sample(at, "at", options);
  const auto means = [&](MatrixView sample, double from, double to) {
    const double one = 1;
    std::vector<double> sums(at.rows());
    Options step = step_options(options, from, to);
    if (wants_float64(x, y, options)) step.precision = Precision::float64;
    gram_product(at, sample, kernel, {&one, sample.rows(), 1, 0, 0}, {sums.data(), at.rows(), 1}, step);
    for (double& sum : sums) sum /= static_cast<double>(sample.rows());
    return sums;
  };
  const double split = static_cast<double>(x.rows()) / static_cast<double>(x.rows() + y.rows());
  std::vector<double> values = means(x, 0, split);
  const std::vector<double> y_means = means(y, split, 1);
  for (Index i = 0; i < at.rows(); ++i) values[i] = checked_finite(values[i] - y_means[i]);
  return values;
}

struct Reference::State {
  State(MatrixView from, const Kernel& given, const Options& options)
      : kernel(given),
        x(copy_of(from)),
        float64(wants_float64(x, x, options)),
        packed(x, kernel, step_options(options, 0, 0)),
        sums(self_sums(x, kernel, {}, step_options(options, 0, 1))) {}

  MatrixView copy_of(MatrixView from) {
    const auto fill = [&](auto& values) {
      values.reserve(from.rows() * from.cols());
      for (Index i = 0; i < from.rows(); ++i) {
        for (Index k = 0; k < from.cols(); ++k) values.emplace_back(from(i, k));
      }
      return MatrixView(values.data(), from.rows(), from.cols());
    };
    return from.type() == ScalarType::float64 ? fill(doubles) : fill(floats);
  }

  std::vector<float> floats;
  std::vector<double> doubles;
  Kernel kernel;
  MatrixView x;
  bool float64;
  PackedSample packed;
  SelfSums sums;
};

Reference::Reference(MatrixView x, const Kernel& kernel, const Options& options) {
  check_sample(x, "x", options);
  state_ = std::make_shared<const State>(x, kernel, options);
}

double Reference::mmd2(MatrixView y, Estimator estimator, const Options& options) const {
  const State& state = *state_;
  require(estimator == Estimator::unbiased || estimator == Estimator::biased,
          "a Reference offers the unbiased and the biased estimator only");
  require_same_width(state.x, "the reference", y, "y");
  check_sample(y, "y", options);
  Estimate estimate;
  estimate.estimator = estimator;
  check_estimate(estimate, state.x.rows(), y.rows());
  if (!state.float64 && wants_float64(y, y, options)) {  // the stored sums are not precise enough
    return credal_fast::mmd2(state.x, y, state.kernel, estimate, step_options(options, 0, 1));
  }
  const RowWeights wx({}, "x", state.x.rows(), estimator), wy({}, "y", y.rows(), estimator);
  const Steps steps(state.x, y, options, state.float64, true);
  const double y_mean = wy.mean(self_sums(y, state.kernel, {}, steps.within_y), estimator);
  const double cross = state.packed.cross_sum(y, steps.cross) / (wx.total() * wy.total());
  return combine_means(wx.mean(state.sums, estimator), y_mean, cross, estimator, state.kernel);
}

}  // namespace credal_fast
