#include "cpu/isa.hpp"

#include <atomic>
#include <cstdlib>
#include <stdexcept>
#include <utility>

#if defined(CF_HAS_AVX_VNNI)
#include <cpuid.h>
#endif

#include "credal_fast/runtime.hpp"

namespace credal_fast {
namespace detail {

// clang-format off
namespace avx512 { extern const InstructionSet kTable; }
namespace avx2 { extern const InstructionSet kTable; }
namespace baseline { extern const InstructionSet kTable; }
namespace avx512_shape { extern const InstructionSet kTable; }
namespace avx512_vnni { extern const Arithmetic<float> kTable; }
namespace avx512_madd { extern const Arithmetic<float> kTable; }
namespace avx_vnni { extern const Arithmetic<float> kTable; }
namespace avx2_madd { extern const Arithmetic<float> kTable; }
// clang-format on

namespace {

std::atomic<const InstructionSet*> chosen{nullptr};
thread_local const char* last_used = "";
std::atomic<const Arithmetic<float>*> forced_integers{nullptr};
std::atomic<const char*> last_integers{""};

// Fastest first. __builtin_cpu_supports also checks that the system saves the wider registers.
std::vector<const InstructionSet*> runnable() {
  std::vector<const InstructionSet*> sets;
#if defined(CF_HAS_AVX2)
  __builtin_cpu_init();
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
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

struct IntegerOption {
  const InstructionSet* set;
  const Arithmetic<float>* arithmetic;
  bool runnable;  // given that the set is
  bool faster;    // than the set's float32
};

#if defined(CF_HAS_AVX_VNNI)
bool has_avx_vnni() {  // few compilers' __builtin_cpu_supports know it
  unsigned a, b, c, d;
  return __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a >> 4 & 1);
}
#endif

// Fastest first. Kept, because a virtual machine takes microseconds to answer cpuid.
const auto& integer_options() {
  static const IntegerOption options[] = {
#if defined(CF_HAS_AVX512_VNNI)
      {&avx512::kTable, &avx512_vnni::kTable, __builtin_cpu_supports("avx512vnni") != 0, true},
#endif
#if defined(CF_HAS_AVX512_MADD)
      {&avx512::kTable, &avx512_madd::kTable, true, false},
#endif
#if defined(CF_HAS_AVX_VNNI)
      {&avx2::kTable, &avx_vnni::kTable, has_avx_vnni(), true},
#endif
#if defined(CF_HAS_AVX2_MADD)
      {&avx2::kTable, &avx2_madd::kTable, true, true},
#endif
      {nullptr, nullptr, false, false},  // an array cannot be empty
  };
  return options;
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

std::vector<const Arithmetic<float>*> integer_arithmetics(const InstructionSet& set) {
  std::vector<const Arithmetic<float>*> arithmetics;
  for (const IntegerOption& option : integer_options()) {
    if (option.set == &set && option.runnable) arithmetics.push_back(option.arithmetic);
  }
  return arithmetics;
}

const Arithmetic<float>* use_integer_arithmetic(const InstructionSet& set) {
  const Arithmetic<float>* forced = forced_integers;
  for (const IntegerOption& option : integer_options()) {
    const bool wanted = forced ? option.arithmetic == forced : option.faster;
    if (option.set == &set && option.runnable && wanted) return option.arithmetic;
  }
  return nullptr;
}

void force_integer_arithmetic(const Arithmetic<float>* arithmetic) { forced_integers = arithmetic; }

void note_integer_arithmetic(const char* name) {
  if (last_integers.load(std::memory_order_relaxed) != name) last_integers = name;  // writes would contend
}

const char* take_last_integer_arithmetic() { return last_integers.exchange(""); }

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
