// What tests use to set up and watch the emulator, through ctypes.
#include <cuda_runtime.h>

#define EXPORT extern "C" __attribute__((visibility("default")))

EXPORT void emulator_configure(int order, long seed, int architecture, int devices, const char* skipped,
                               int truncate_more, long fail_after) {
  emulator::settings = {static_cast<emulator::Order>(order),
                        static_cast<std::uint64_t>(seed),
                        architecture,
                        devices,
                        skipped,
                        truncate_more != 0,
                        fail_after};
  emulator::counts = {};
}

EXPORT const emulator::Counts* emulator_counts() { return &emulator::counts; }

EXPORT void emulator_register_memory(std::uintptr_t start, std::size_t bytes, int device) {
  emulator::register_memory(start, bytes, device);
}
