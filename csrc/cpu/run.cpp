#include "cpu/run.hpp"

#include <algorithm>
#include <exception>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "common/checks.hpp"
#include "cpu/pool.hpp"
#include "cpu/thread_count.hpp"

namespace credal_fast::detail {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kReportInterval = std::chrono::milliseconds(50);
// Waking a thread costs tens of microseconds.
constexpr double kCyclesPerThread = 3e5;

#if defined(__x86_64__)
constexpr unsigned long kDefaultMode = 0x1F80, kFlush = 0x8000;
unsigned long read_mode() { return _mm_getcsr(); }
void write_mode(unsigned long mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr unsigned long kDefaultMode = 0, kFlush = 1ul << 24;
unsigned long read_mode() {
  unsigned long mode;
  __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void write_mode(unsigned long mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
#else
constexpr unsigned long kDefaultMode = 0, kFlush = 0;
unsigned long read_mode() { return 0; }
void write_mode(unsigned long) {}
#endif

}  // namespace

Run::Run(const Options& options, double work) : options_(options), work_(std::max(work, 1.0)) {
  require(options.threads >= 0, "threads must not be negative, got ", options.threads);
  if (options.progress) next_report_ = Clock::now() + kReportInterval;
}

int Run::threads_for(double cycles) const {
  if (cycles < 2 * kCyclesPerThread) return 1;
  const int allowed = options_.threads > 0 ? std::min(options_.threads, kMostThreads) : default_threads();
  return static_cast<int>(std::min<double>(allowed, cycles / kCyclesPerThread));
}

void Run::report() {
  if (!options_.progress || Clock::now() < next_report_) return;
  options_.progress(std::min(1.0, static_cast<double>(done_.load(std::memory_order_relaxed)) / work_));
  next_report_ = Clock::now() + kReportInterval;
}

void Run::for_each(Index tasks, int threads, const std::function<void(Index, int)>& body) {
  std::atomic<Index> next{0};
  const auto drain = [&](int worker) {
    struct StopOthers {
      std::atomic<Index>& next;
      Index tasks;
      ~StopOthers() { next = tasks; }
    } const on_exit{next, tasks};
    for (Index task; (task = next.fetch_add(1)) < tasks;) {
      body(task, worker);
      if (worker == 0) report();
    }
  };
  const auto helpers = static_cast<int>(std::min<Index>(threads, tasks)) - 1;
  if (helpers <= 0) return drain(0);

  std::atomic_flag failed = ATOMIC_FLAG_INIT;
  std::exception_ptr failure;
  run_with_helpers(helpers, [&](int worker) {
    if (worker == 0) return drain(0);  // not caught here: a cancelled thread must unwind
    try {
      drain(worker);
    } catch (...) {
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
}

Options step_options(const Options& options, double from, double to) {
  Options step{options.threads, options.precision, false, nullptr};
  if (options.progress) {
    step.progress = [&options, from, to](double fraction) { options.progress(from + fraction * (to - from)); };
  }
  return step;
}

FloatMode::FloatMode(bool flush) : before_(read_mode()) { write_mode(kDefaultMode | (flush ? kFlush : 0)); }
FloatMode::~FloatMode() { write_mode(before_); }

}  // namespace credal_fast::detail
