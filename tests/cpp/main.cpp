// Runs every test on the instruction set that the first argument names.
#include <algorithm>
#include <iostream>

#include "check.hpp"
#include "cpu/isa.hpp"
#include "credal_fast/credal_fast.hpp"

int main(int argc, char** argv) {
  constexpr int kSkipped = 77;
  const std::vector<std::string> runnable = credal_fast::instruction_sets();
  const std::string isa = argc > 1 ? argv[1] : runnable[0];
  if (std::count(runnable.begin(), runnable.end(), isa) == 0) return kSkipped;
  credal_fast::set_instruction_set(isa);

  int failed = 0;
  for (const test::Case& test_case : test::cases()) {
    std::string failure;
    test::context.clear();
    try {
      test_case.run();
      CHECK(credal_fast::detail::take_last_instruction_set() == isa);
    } catch (const test::Failure& error) {
      failure = error.message;
    } catch (const std::exception& error) {
      failure = std::string("threw: ") + error.what();
    }
    if (failure.empty()) continue;
    ++failed;
    std::cout << "FAILED " << test_case.name << " [" << test::context << "] " << failure << "\n";
  }
  std::cout << isa << ": " << test::cases().size() - failed << " passed, " << failed << " failed\n";
  return failed > 0;
}
