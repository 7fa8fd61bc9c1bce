// The process-wide pool of sleeping threads. Callers may use it concurrently, and a forked child starts a new one.
#pragma once

#include <functional>

namespace credal_fast::detail {

// Runs work(0) on the calling thread, and work(1) ... work(helpers) on whichever pool threads are free before that
// returns. The workers must therefore share their tasks dynamically. Only work(0) may throw.
void run_with_helpers(int helpers, const std::function<void(int)>& work);

// Another library's OpenMP threads spin for milliseconds after each of its operations, and would take the cores from
// the pool's. Within this scope they are the calling thread's helpers instead, wherever they are enough.
class BorrowedTeam {
 public:
  using Parallel = void (*)(void (*body)(void*), void* argument, unsigned threads, unsigned flags);  // GOMP_parallel

  BorrowedTeam(Parallel parallel, int size);
  ~BorrowedTeam();
  BorrowedTeam(const BorrowedTeam&) = delete;
  BorrowedTeam& operator=(const BorrowedTeam&) = delete;

  // As run_with_helpers. Returns false, having run nothing, if the team is too small.
  bool run(int helpers, const std::function<void(int)>& work) const;

 private:
  Parallel parallel_;
  int size_;
  const BorrowedTeam* before_;
};

}  // namespace credal_fast::detail
