// Threads: determinism, concurrent callers, cancellation, fork and quotas.
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "check.hpp"
#include "cpu/thread_count.hpp"
#include "oracle.hpp"

namespace test {
namespace {

std::vector<double> every_result(int threads) {
  static const auto x = sample<float>(1300, 3, 1), y = sample<float>(900, 3, 2, Data::clustered);
  static const auto v = sample<double>(1300, 9, 3);
  static const auto long_x = sample<float>(20000, 3, 4);
  const Kernel kernel = Kernel::gaussian(0.5);
  const Options options = on_threads(threads);
  Matrix<double> wide(900, 9), narrow(1300, 2);
  gram_product(y, x, kernel, v, wide.out(), options);
  gram_product(x, kernel, {v.values.data(), 1300, 2, 9, 1}, narrow.out(), options);
  std::vector<double> all = self_moments(x, kernel, options).row_sums;
  all.insert(all.end(), wide.values.begin(), wide.values.end());
  all.insert(all.end(), narrow.values.begin(), narrow.values.end());
  all.push_back(mmd2(x, y, kernel, {}, options));
  all.push_back(mmd2(long_x, long_x, kernel, estimate(Estimator::linear), options));
  all.push_back(mmd2(long_x, long_x, kernel, estimate(Estimator::block, 20), options));
  all.push_back(median_distance(y, Distance::euclidean, options));
  return all;
}

double threaded_sum() {
  static const auto x = sample<float>(1200, 3, 1);
  return cross_sum(x, x, Kernel::gaussian(1), {}, {}, on_threads(2));
}

}  // namespace

TEST(results_do_not_depend_on_threads) { CHECK(every_result(1) == every_result(5)); }

TEST(concurrent_callers_get_the_same_result) {
  const double wanted = threaded_sum();
  std::vector<double> results(4);
  std::vector<std::thread> callers;
  for (double& result : results) callers.emplace_back([&result] { result = threaded_sum(); });
  for (std::thread& caller : callers) caller.join();
  for (double result : results) CHECK(result == wanted);
}

TEST(throwing_from_progress_stops_a_call_of_hours) {
  const float value = 1;
  const MatrixView endless(&value, 20000000, 1, 0, 1);
  Options options = on_threads(2);
  options.check_finite = false;
  const auto caller = std::this_thread::get_id();
  options.progress = [&](double fraction) {
    CHECK(std::this_thread::get_id() == caller && fraction >= 0 && fraction < 0.5);
    throw std::logic_error("enough");
  };
  CHECK_THROWS(std::logic_error, mmd2(endless, endless, Kernel::gaussian(1), {}, options), "enough");
  CHECK(threaded_sum() > 0);
}

TEST(the_floating_point_mode_is_restored) {
  CHECK(threaded_sum() > 0);
  volatile float tiny = 1e-30f;
  CHECK(tiny * 1e-10f > 0);
}

// ThreadSanitizer and qemu-user cannot start a thread in the child of a threaded process.
#if !defined(__SANITIZE_THREAD__) && !defined(CREDAL_FAST_EMULATED)
TEST(a_forked_child_computes_the_same) {
  const double wanted = threaded_sum();
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    _exit(threaded_sum() == wanted ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}
#endif

TEST(the_tightest_container_quota_counts) {
  namespace fs = std::filesystem;
  const fs::path root = fs::temp_directory_path() / join("credal_fast_cgroup_", getpid());
  const auto write = [&](const char* path, const char* text) {
    fs::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  write("proc/self/cgroup", "0::/pod/app\n");
  write("sys/fs/cgroup/pod/app/cpu.max", "max 100000\n");
  const int unlimited = detail::container_quota(root);
  write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  const int version2 = detail::container_quota(root);
  write("proc/self/cgroup", "4:cpuset:/x\n2:cpu,cpuacct:/docker/absent\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  const int version1 = detail::container_quota(root);
  fs::remove_all(root);
  CHECK(unlimited == detail::kMostThreads && version2 == 3 && version1 == 1);

  set_default_threads(7);
  CHECK(default_threads() == 7);
  set_default_threads(0);
  CHECK(threaded_sum() > 0);
}

}  // namespace test
