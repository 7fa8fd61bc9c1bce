// mma.m16n8k16 on float16 and mma.m16n8k32 on signed bytes, for the registers of a whole warp.
#pragma once

namespace emulator {

struct MmaRegisters {
  bool bytes;
  unsigned a[4], b[2];
  float c[4];
  int whole_c[4];
};

// In float16, each step of eight products aligns its terms to the largest and keeps `kept_bits` of them, then truncates
// the sum to float32. The PTX manual leaves this open; 25 bits and truncation are the published measurements of the
// A100.
void multiply_fragments(MmaRegisters (&lanes)[32], int kept_bits);

}  // namespace emulator
