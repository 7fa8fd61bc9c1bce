#include "fiber.hpp"

#include <sys/mman.h>

#include <cstdlib>

// Weak, so that they are null without the sanitizer. This file itself is never instrumented.
extern "C" {
__attribute__((weak)) void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom, std::size_t size);
__attribute__((weak)) void __sanitizer_finish_switch_fiber(void* fake_stack, const void** bottom, std::size_t* size);
__attribute__((weak)) void __asan_unpoison_memory_region(const volatile void* start, std::size_t size);
}

#if defined(__x86_64__)
// Saves the registers that the System V ABI has a callee preserve, and resumes the other stack.
extern "C" void emulator_switch_stacks(void** save, void* resume);
asm(R"(
  .text
  .globl emulator_switch_stacks
  .hidden emulator_switch_stacks
emulator_switch_stacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
)");
#endif

namespace emulator {
namespace {

constexpr std::size_t kStackBytes = 128 * 1024, kGuardBytes = 64 * 1024;

Fiber* previous = nullptr;

}  // namespace

void Fiber::start(void (*entry)()) {
  static std::size_t started = 0;
  if (stack_ == nullptr) {
    void* memory = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory, kGuardBytes, PROT_NONE) != 0) std::abort();
    bottom_ = stack_ = static_cast<char*>(memory) + kGuardBytes;
    size_ = kStackBytes - started++ % 64 * 320;  // so that the tops of the stacks fall in different cache sets
  }
  if (__asan_unpoison_memory_region) __asan_unpoison_memory_region(stack_, size_);
#if defined(__x86_64__)
  void** top = reinterpret_cast<void**>(static_cast<char*>(stack_) + size_);
  top[-1] = nullptr;  // where `entry` would find its return address
  top[-2] = reinterpret_cast<void*>(entry);
  top[-3] = nullptr;  // the frame pointer, which ends a backtrace
  stack_pointer_ = top - 8;
#else
  getcontext(&context_);
  context_.uc_stack = {stack_, 0, size_};
  makecontext(&context_, entry, 0);
#endif
}

void Fiber::switch_to(Fiber& next) {
  if (&next == this) return;
  void* fake_stack = nullptr;
  previous = this;
  if (__sanitizer_start_switch_fiber) __sanitizer_start_switch_fiber(&fake_stack, next.bottom_, next.size_);
#if defined(__x86_64__)
  emulator_switch_stacks(&stack_pointer_, next.stack_pointer_);
#else
  swapcontext(&context_, &next.context_);
#endif
  if (__sanitizer_finish_switch_fiber)
    __sanitizer_finish_switch_fiber(fake_stack, &previous->bottom_, &previous->size_);
}

void Fiber::arrive() {
  if (__sanitizer_finish_switch_fiber) __sanitizer_finish_switch_fiber(nullptr, &previous->bottom_, &previous->size_);
}

}  // namespace emulator
