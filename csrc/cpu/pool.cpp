#include "cpu/pool.hpp"

#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace credal_fast::detail {
namespace {

// Helpers run on the CPUs that the caller may use now, which need not be those of the thread that started them.
struct Affinity {
#if defined(__linux__)
  Affinity() { known = sched_getaffinity(0, sizeof cpus, &cpus) == 0; }
  void adopt(const Affinity& other) {
    if (other.known && !(known && CPU_EQUAL(&cpus, &other.cpus))) {
      if (sched_setaffinity(0, sizeof cpus, &other.cpus) == 0) *this = other;
    }
  }
  cpu_set_t cpus;
  bool known;
#else
  void adopt(const Affinity&) {}
#endif
};

struct Job {
  const std::function<void(int)>& work;
  int seats;
  int seated = 0, running = 0;
  Affinity affinity{};
};

class Pool {
 public:
  void open(Job& job) {
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      grow(job.seats);
      open_.push_back(&job);
    }
    for (int i = 0; i < job.seats; ++i) work_arrived_.notify_one();
  }

  void close(Job& job) {
    std::unique_lock<std::mutex> lock(mutex_);
    open_.erase(std::remove(open_.begin(), open_.end(), &job), open_.end());
    helper_left_.wait(lock, [&] { return job.running == 0; });
  }

 private:
  void grow(int wanted) {
    if (threads_ >= wanted) return;
    // New threads inherit this mask, so that signals from outside go to the application's own threads.
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    try {
      for (; threads_ < wanted; ++threads_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // At the process's thread limit: the result is the same with fewer.
    }
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  void serve() {
    Affinity affinity;
    std::unique_lock<std::mutex> lock(mutex_);
    for (;;) {
      work_arrived_.wait(lock, [&] { return !open_.empty(); });
      Job& job = *open_.front();
      const int seat = ++job.seated;
      if (seat == job.seats) open_.erase(open_.begin());
      ++job.running;
      lock.unlock();
      affinity.adopt(job.affinity);
      job.work(seat);
      lock.lock();
      if (--job.running == 0) helper_left_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable work_arrived_, helper_left_;
  std::vector<Job*> open_;
  int threads_ = 0;
};

// Never destroyed: its threads sleep through exit. A child abandons its parent's pool, whose threads it does not have
// and whose mutex may be held.
std::atomic<Pool*> current{nullptr};
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { current = nullptr; });

Pool& pool() {
  Pool* existing = current.load();
  if (existing != nullptr) return *existing;
  Pool* fresh = new Pool;
  if (current.compare_exchange_strong(existing, fresh)) return *fresh;
  delete fresh;
  return *existing;
}

thread_local const BorrowedTeam* borrowed = nullptr;

}  // namespace

BorrowedTeam::BorrowedTeam(Parallel parallel, int size) : parallel_(parallel), size_(size), before_(borrowed) {
  borrowed = this;
}

BorrowedTeam::~BorrowedTeam() { borrowed = before_; }

bool BorrowedTeam::run(int helpers, const std::function<void(int)>& work) const {
  if (helpers >= size_) return false;
  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<int> seated{0};
  std::exception_ptr failure;  // it must not unwind through OpenMP
  auto member = [&] {
    try {
      const int seat = std::this_thread::get_id() == caller ? 0 : ++seated;
      if (seat <= helpers) work(seat);
    } catch (...) {
      failure = std::current_exception();
    }
  };
  // The whole team is asked for, since a smaller one would make the runtime end the other threads.
  parallel_([](void* body) { (*static_cast<decltype(member)*>(body))(); }, &member, size_, 0);
  if (failure) std::rethrow_exception(failure);
  return true;
}

void run_with_helpers(int helpers, const std::function<void(int)>& work) {
  if (borrowed != nullptr && borrowed->run(helpers, work)) return;
  struct Closer {
    Pool& pool;
    Job& job;
    ~Closer() { pool.close(job); }
  };
  Job job{work, helpers};
  const Closer closer{pool(), job};
  closer.pool.open(job);
  work(0);
}

}  // namespace credal_fast::detail
