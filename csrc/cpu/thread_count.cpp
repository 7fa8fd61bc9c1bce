#include "cpu/thread_count.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "common/checks.hpp"
#include "credal_fast/runtime.hpp"

namespace credal_fast {
namespace detail {
namespace {

// "max" and -1, which mean no quota, fail to parse or are not positive.
int quota_in(const std::string& folder) {
  long long quota = 0, period = 0;
  if (std::ifstream version2(folder + "/cpu.max"); version2) {
    version2 >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return kMostThreads;
  return static_cast<int>(std::min<long long>((quota + period - 1) / period, kMostThreads));
}

int allowed_cpus() {
#if defined(__linux__)
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) == 0) return CPU_COUNT(&cpus);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

std::atomic<int> chosen_threads{0};
std::atomic<int> known_quota{0};

}  // namespace

int container_quota(const std::string& root) {
  int quota = kMostThreads;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string mount = root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    // Up to the mount's root, which inside a container is often the container's own group.
    for (;; path.erase(path.rfind('/'))) {
      quota = std::min(quota, quota_in(mount + path));
      if (path.find('/') == std::string::npos) break;
    }
  }
  return quota;
}

}  // namespace detail

int default_threads() {
  using namespace detail;
  if (const int chosen = chosen_threads.load(); chosen > 0) return chosen;
  if (const char* text = std::getenv("CREDAL_FAST_NUM_THREADS"); text && *text) {
    char* end = nullptr;
    const long count = std::strtol(text, &end, 10);
    require(*end == '\0' && count >= 1, "CREDAL_FAST_NUM_THREADS must be a positive integer, got \"", text, "\"");
    return static_cast<int>(std::min<long>(count, kMostThreads));
  }
  if (known_quota == 0) known_quota = container_quota();
  long threads = std::min(allowed_cpus(), known_quota.load());
  // Process pools such as joblib's and Dask's set this one to keep their workers from oversubscribing.
  if (const char* text = std::getenv("OMP_NUM_THREADS")) {
    if (const long count = std::strtol(text, nullptr, 10); count >= 1) threads = std::min(threads, count);
  }
  return static_cast<int>(threads);
}

void set_default_threads(int threads) {
  detail::require(threads >= 0, "threads must not be negative, got ", threads);
  detail::chosen_threads = std::min(threads, detail::kMostThreads);
}

}  // namespace credal_fast
