#include "tensor_core.hpp"

#include <cstdint>
#include <cstring>

namespace emulator {
namespace {

using Floats = float __attribute__((vector_size(16)));
using Ints = std::int32_t __attribute__((vector_size(16)));

// The tensor cores ignore the low 13 bits of an operand.
float as_tf32(float value) {
  std::uint32_t bits;
  std::memcpy(&bits, &value, 4);
  bits &= 0xffffe000;
  std::memcpy(&value, &bits, 4);
  return value;
}

Floats truncated_sum(const Floats (&terms)[5], int kept_bits) {
  Ints exponent = Ints{} + (kept_bits << 23);  // the least that keeps the quantum a normal number
  Floats plain{};
  for (const Floats& term : terms) {
    const Ints own = reinterpret_cast<Ints>(term) & 0x7f800000;
    exponent = own > exponent ? own : exponent;
    plain += term;
  }
  const Ints quantum = exponent - ((kept_bits - 1) << 23);
  const Floats inverse = reinterpret_cast<Floats>((254 << 23) - quantum);
  Ints sum{};
  for (const Floats& term : terms) sum += __builtin_convertvector(term * inverse, Ints);
  const Floats nearest = __builtin_convertvector(sum, Floats);
  const Ints back = __builtin_convertvector(nearest, Ints);
  const Ints grew = sum < 0 ? back < sum : back > sum;  // -1 where rounding went away from 0
  const Floats result =
      reinterpret_cast<Floats>(reinterpret_cast<Ints>(nearest) + grew) * reinterpret_cast<Floats>(quantum);
  return exponent == 0x7f800000 ? plain : result;
}

}  // namespace

// The layouts are those of the PTX manual's section on matrix fragments for mma.m16n8k8.
void multiply_fragments(MmaRegisters (&lanes)[32], int kept_bits) {
  float a[16][8];
  Floats b[8][2], c[16][2];
  const auto c_entry = [&](int lane, int i) -> float& {
    return reinterpret_cast<float*>(c[lane / 4 + (i < 2 ? 0 : 8)])[lane % 4 * 2 + i % 2];
  };
  for (int lane = 0; lane < 32; ++lane) {
    const int group = lane / 4, member = lane % 4;
    for (int i = 0; i < 4; ++i) a[group + (i % 2 == 0 ? 0 : 8)][member + (i < 2 ? 0 : 4)] = as_tf32(lanes[lane].a[i]);
    for (int i = 0; i < 2; ++i) reinterpret_cast<float*>(b[member + 4 * i])[group] = as_tf32(lanes[lane].b[i]);
    for (int i = 0; i < 4; ++i) c_entry(lane, i) = lanes[lane].c[i];
  }
  for (int row = 0; row < 16; ++row) {
    for (int half = 0; half < 2; ++half) {
      for (int k = 0; k < 8; k += 4) {
        c[row][half] = truncated_sum({c[row][half], a[row][k] * b[k][half], a[row][k + 1] * b[k + 1][half],
                                      a[row][k + 2] * b[k + 2][half], a[row][k + 3] * b[k + 3][half]},
                                     kept_bits);
      }
    }
  }
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < 4; ++i) lanes[lane].c[i] = c_entry(lane, i);
  }
}

}  // namespace emulator
