// mma.m16n8k8 on TF32, for the registers of a whole warp.
#pragma once

namespace emulator {

struct MmaRegisters {
  float a[4], b[2], c[4];
};

// Each step of four products aligns its terms to the largest and keeps `kept_bits` of them, then truncates the sum to
// float32. The PTX manual leaves this open; 25 bits and truncation are what has been measured on the A100.
void multiply_fragments(MmaRegisters (&lanes)[32], int kept_bits);

}  // namespace emulator
