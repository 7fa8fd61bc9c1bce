// Each arithmetic in 16-bit integers that this CPU can run. The samples are small, and the engine is told that they are
// large, so that single values can be compared. The Python suite checks that the noise averages out.
#include <algorithm>

#include "check.hpp"
#include "cpu/sums.hpp"
#include "oracle.hpp"

namespace test {
namespace {

using namespace credal_fast::detail;

// At this count the guard lets through a noise of at most 1.5e-7 sqrt(16384) = 2e-5 in one value.
constexpr double kClaimedRows = 16384, kNoise = 6e-5;

class Collect final : public Reduction<float> {
 public:
  Collect(Index rows, Index columns) : values(rows, columns) {}
  Index partial_size() const override { return 1; }
  void add(TileMaker<float>& maker, const Place& place, const Task&, double* partial) override {
    *partial += maker.sum(place);
    const float* tile = maker.values(place);
    for (int i = 0; i < place.rows; ++i) {
      std::copy_n(tile + i * kStride, place.columns, &values(place.row + i, place.column));
    }
  }
  void commit(const Task&, const double* partial) override { sum += *partial; }

  Matrix<float> values;
  double sum = 0;
};

Collect collect(const Kernel& kernel, MatrixView x, MatrixView y, Pairs pairs, int threads = 1) {
  const Options options = on_threads(threads);
  const Engine<float> engine(make_plan(kernel, x.cols(), nullptr), use_instruction_set(), kClaimedRows);
  Collect result(x.rows(), y.rows());
  Run run(options, 1);
  Walker(engine, run).walk(x, y, pairs, result);
  return result;
}

// Compares every arithmetic with the oracle, and with the others bit for bit.
void check(const Kernel& kernel, MatrixView x, MatrixView y, Pairs pairs, bool must_run = true) {
  const std::vector<const Arithmetic<float>*> arithmetics = integer_arithmetics(use_instruction_set());
  if (arithmetics.empty()) return;
  const Matrix<double> wanted = oracle_gram(kernel, x, y);
  std::vector<float> earlier;
  for (const Arithmetic<float>* arithmetic : arithmetics) {
    force_integer_arithmetic(arithmetic);
    take_last_integer_arithmetic();
    const Collect got = collect(kernel, x, y, pairs);
    force_integer_arithmetic(nullptr);
    CHECK(!must_run || take_last_integer_arithmetic() == std::string(arithmetic->name));
    double sum = 0;
    for (Index i = 0; i < x.rows(); ++i) {
      for (Index j = 0; j < y.rows(); ++j) {
        const double value = pairs == Pairs::all || j > i ? wanted(i, j) : 0;
        CHECK_NEAR(got.values(i, j), value, kNoise);
        sum += value;
      }
    }
    CHECK_NEAR(got.sum, sum, 2e-6 * static_cast<double>(x.rows() * y.rows()));
    CHECK(earlier.empty() || earlier == got.values.values);
    earlier = got.values.values;
  }
}

}  // namespace

TEST(integers_match_the_oracle_on_ragged_tiles) {
  for (int d : {33, 256, 515}) {
    const double sigma = std::sqrt(2 * d);
    for (Data data : {Data::plain, Data::offset, Data::duplicated}) {
      context = join("d = ", d, ", data ", static_cast<int>(data));
      const auto x = sample<float>(d > 33 ? 25 : 101, d, 1, data), y = sample<float>(d > 33 ? 37 : 133, d, 2, data);
      check(Kernel::gaussian(2 * sigma), x, y, Pairs::all);
      check(Kernel::gaussian(2 * sigma), y, y, Pairs::above_diagonal);
      check(Kernel::mixture({Kernel::matern(4 * sigma), Kernel::rational_quadratic(2 * sigma)}), x, y, Pairs::all);
    }
  }
}

TEST(integers_leave_hard_pairs_to_a_wider_arithmetic) {
  for (Data data : {Data::clustered, Data::duplicated, Data::outlier}) {
    context = join("data ", static_cast<int>(data));
    const auto x = sample<float>(50, 40, 1, data), y = sample<float>(70, 40, 2, data);
    check(Kernel::gaussian(4), x, y, Pairs::all, false);
  }
  context = "a few near pairs far from the centre";
  auto x = sample<float>(50, 40, 1), y = sample<float>(140, 40, 2);
  for (Index k = 0; k < 40; ++k) x(7, k) += 3000, y(139, k) += 3000;
  check(Kernel::gaussian(9), x, y, Pairs::all);
}

// Equal and opposite rows have the largest dot products, and one-hot rows the largest entries.
TEST(integers_do_not_overflow) {
  for (Index d : {Index{32}, kWidestFloat32Row}) {
    for (Index used : {Index{1}, Index{2}, Index{3}, d}) {
      context = join("d = ", d, ", of which ", used, " are not 0");
      Matrix<float> x(12, d);
      for (Index i = 0; i < x.rows; ++i) std::fill_n(&x(i, 0), used, i % 2 ? 1.0f : -1.0f);
      check(Kernel::gaussian(2 * std::sqrt(used)), x, x, Pairs::all);
    }
  }
}

TEST(integers_keep_equal_rows_at_distance_zero) {
  Matrix<float> x(12, 40);
  std::fill(x.values.begin(), x.values.end(), 0.3f);
  CHECK(collect(Kernel::gaussian(1), x, x, Pairs::all).sum == 144);
}

TEST(integers_give_the_same_bits_on_any_threads) {
  const auto x = sample<float>(500, 64, 1), y = sample<float>(600, 64, 2);
  for (const Arithmetic<float>* arithmetic : integer_arithmetics(use_instruction_set())) {
    force_integer_arithmetic(arithmetic);
    const Collect one = collect(Kernel::gaussian(11), x, y, Pairs::all, 1);
    const Collect three = collect(Kernel::gaussian(11), x, y, Pairs::all, 3);
    force_integer_arithmetic(nullptr);
    CHECK(one.sum == three.sum && one.values.values == three.values.values);
  }
}

}  // namespace test
