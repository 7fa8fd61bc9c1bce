#include "cpu/isa.hpp"

#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "credal_fast/runtime.hpp"

#if defined(CF_HAS_AVX2)
#include <cpuid.h>
#endif

namespace credal_fast {
namespace detail {

// clang-format off
namespace avx512 { extern const InstructionSet kTable; }
namespace avx2 { extern const InstructionSet kTable; }
namespace baseline { extern const InstructionSet kTable; }
namespace avx512_shape { extern const InstructionSet kTable; }
// clang-format on

namespace {

std::atomic<const InstructionSet*> chosen{nullptr};
thread_local const char* last_used = "";

// Fastest first. __builtin_cpu_supports also checks that the system saves the wider registers.
std::vector<const InstructionSet*> runnable() {
  std::vector<const InstructionSet*> sets;
#if defined(CF_HAS_AVX2)
  __builtin_cpu_init();
  unsigned eax, ebx, ecx, edx;
  const bool has_f16c =
      __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);  // older compilers have no name for it
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c;
  if (has_avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    sets.push_back(&avx512::kTable);
  }
  if (has_avx2) sets.push_back(&avx2::kTable);
#endif
  sets.push_back(&baseline::kTable);
#if defined(CF_HAS_AVX512_SHAPE)
  sets.push_back(&avx512_shape::kTable);
#endif
  return sets;
}

template <class Error>
const InstructionSet* find(const std::string& name, const char* source) {
  std::string names;
  for (const InstructionSet* set : runnable()) {
    if (name == set->name) return set;
    names += std::string(names.empty() ? "" : ", ") + set->name;
  }
  throw Error(std::string(source) + " is \"" + name + "\", but this CPU and build can run only: " + names);
}

const InstructionSet& current() {
  const InstructionSet* set = chosen.load();
  if (set != nullptr) return *set;
  const char* wanted = std::getenv("CREDAL_FAST_ISA");
  const InstructionSet* first = wanted && *wanted ? find<std::runtime_error>(wanted, "CREDAL_FAST_ISA") : runnable()[0];
  return chosen.compare_exchange_strong(set, first) ? *first : *set;
}

}  // namespace

const InstructionSet& use_instruction_set() {
  const InstructionSet& set = current();
  last_used = set.name;
  return set;
}

const char* take_last_instruction_set() { return std::exchange(last_used, ""); }

}  // namespace detail

const char* version() { return CREDAL_FAST_VERSION; }

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const detail::InstructionSet* set : detail::runnable()) names.emplace_back(set->name);
  return names;
}

std::string instruction_set() { return detail::current().name; }

void set_instruction_set(const std::string& name) {
  detail::chosen = detail::find<std::invalid_argument>(name, "the instruction set");
}

}  // namespace credal_fast
