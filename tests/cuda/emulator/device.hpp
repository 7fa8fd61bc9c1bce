// A CUDA device on the host. Blocks run one after another, each thread as a fiber that runs until it must wait.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

namespace emulator {

enum class Order { forward, reverse, random };

struct Settings {
  Order order = Order::random;  // of blocks, of warps and of the lanes of a warp
  std::uint64_t seed = 0;
  int architecture = 90;
  int devices = 2;             // -1: no driver
  std::string skipped;         // "file:line" of a barrier or a wait to leave out, as a planted bug
  bool truncate_more = false;  // a planted fault: tensor cores that keep far too few bits
  long fail_after = -1;        // this many runtime calls succeed, and the next one fails
};

struct Counts {
  long launches = 0, runtime_calls = 0, mma = 0, yes_votes = 0, skips = 0, waits = 0;
  std::uintptr_t last_stream = 0;
  int last_device = 0;
};

extern Settings settings;
extern Counts counts;

// Returns what went wrong, or nothing.
std::string run_grid(const std::function<void()>& kernel, unsigned blocks, unsigned threads, std::size_t shared_bytes);

// For device code.

struct Coordinate {
  unsigned x;
};
extern Coordinate thread_index, block_index;
extern void* shared_memory;

int barrier(bool vote, const char* file, int line);
double shuffle(unsigned mask, double value, int lane);
bool any_lane(unsigned mask, bool vote);
unsigned to_half(float value);
float from_half(unsigned bits);
void mma(float (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]);
void mma(int (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]);
void copy_async(void* shared, const void* global);
void wait_for_copies(const char* file, int line);

// For the runtime's stand-in.

// Says that a range of memory is on a device, or with device -1 no longer is.
void register_memory(std::uintptr_t start, std::size_t bytes, int device);

}  // namespace emulator
