#pragma once

#include <string>

namespace credal_fast::detail {

constexpr int kMostThreads = 1024;

// The CPUs that the tightest enclosing cgroup (version 1 or 2) grants, rounded up, or kMostThreads with no quota.
// `root` is put before every path, for tests.
int container_quota(const std::string& root = "");

}  // namespace credal_fast::detail
