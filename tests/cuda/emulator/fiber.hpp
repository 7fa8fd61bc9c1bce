// Fibers whose switches AddressSanitizer is told about. On x86-64 a switch makes no system call.
#pragma once

#include <cstddef>

#if !defined(__x86_64__)
#include <ucontext.h>
#endif

namespace emulator {

class Fiber {
 public:
  // Gives the fiber a stack, on which its first turn calls `entry`. That must never return. A fiber that is not
  // started stands for the caller's own stack.
  void start(void (*entry)());
  // Call it from this fiber.
  void switch_to(Fiber& next);
  // The first thing that `entry` must do.
  static void arrive();

 private:
  void* stack_ = nullptr;
  const void* bottom_ = nullptr;
  std::size_t size_ = 0;
#if defined(__x86_64__)
  void* stack_pointer_ = nullptr;
#else
  ucontext_t context_;
#endif
};

}  // namespace emulator
