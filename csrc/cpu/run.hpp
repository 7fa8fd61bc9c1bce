// One call's threads, progress and cancellation.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>

#include "credal_fast/runtime.hpp"
#include "credal_fast/views.hpp"

namespace credal_fast::detail {

class Run {
 public:
  // `work` is what the calls of advance() will add up to, in any unit.
  Run(const Options& options, double work);

  // How many threads are worth waking for this many CPU cycles.
  int threads_for(double cycles) const;

  // Calls body(task, worker) for each task, with worker < threads. The calling thread works too, and reports progress
  // between its tasks, so tasks should take milliseconds. The first exception stops the rest, and is rethrown.
  void for_each(Index tasks, int threads, const std::function<void(Index, int)>& body);

  void advance(Index work) { done_.fetch_add(work, std::memory_order_relaxed); }

  // Calls the progress function if it is due. For the calling thread only.
  void report();

 private:
  const Options& options_;
  double work_;
  std::atomic<Index> done_{0};
  std::chrono::steady_clock::time_point next_report_;
};

// The options for one step of a longer call, which spans the given fractions of its progress. The samples are taken to
// be checked already. `options` must outlive the result.
Options step_options(const Options& options, double from, double to);

// Sets a thread's floating-point mode for a scope, so that results do not depend on what the application has set.
// Flushing subnormal results to zero spares float32 arithmetic a slow path on some CPUs.
class FloatMode {
 public:
  explicit FloatMode(bool flush);
  ~FloatMode();
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;

 private:
  unsigned long before_;
};

}  // namespace credal_fast::detail
