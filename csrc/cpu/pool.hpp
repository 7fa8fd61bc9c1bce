// The process-wide pool of sleeping threads. Callers may use it concurrently, and a forked child starts a new one.
#pragma once

#include <functional>

namespace credal_fast::detail {

// Runs work(0) on the calling thread, and work(1) ... work(helpers) on whichever pool threads are free before that
// returns. The workers must therefore share their tasks dynamically. Only work(0) may throw.
void run_with_helpers(int helpers, const std::function<void(int)>& work);

}  // namespace credal_fast::detail
