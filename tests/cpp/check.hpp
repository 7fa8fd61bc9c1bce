// The few test macros that these tests need; they also have to build for a bare cross-compiler.
#pragma once

#include <cmath>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace test {

struct Case {
  const char* name;
  void (*run)();
};

inline std::vector<Case>& cases() {
  static std::vector<Case> all;
  return all;
}

// Shown with a failure, to say which round of a loop it was.
inline std::string context;

struct Failure {
  std::string message;
};

template <class... Parts>
std::string join(const Parts&... parts) {
  std::ostringstream text;
  text.precision(17);
  (text << ... << parts);
  return text.str();
}

inline void near(double got, double wanted, double tolerance, const char* what, int line) {
  if (std::abs(got - wanted) <= tolerance) return;
  throw Failure{join("line ", line, ": ", what, " is ", got, ", wanted ", wanted, " within ", tolerance)};
}

template <class Error, class Call>
void throws(Call call, const std::string& words, int line) {
  try {
    call();
  } catch (const Error& error) {
    if (std::string(error.what()).find(words) != std::string::npos) return;
    throw Failure{join("line ", line, ": \"", error.what(), "\" lacks \"", words, "\"")};
  }
  throw Failure{join("line ", line, ": nothing was thrown")};
}

}  // namespace test

#define TEST(name)                                                                 \
  static void name();                                                              \
  static const bool name##_added = (test::cases().push_back({#name, name}), true); \
  static void name()
#define CHECK(condition)                              \
  if (!(condition)) throw test::Failure {             \
      test::join("line ", __LINE__, ": ", #condition) \
    }
#define CHECK_NEAR(got, wanted, tolerance) test::near(got, wanted, tolerance, #got, __LINE__)
#define CHECK_THROWS(Error, call, words) test::throws<Error>([&] { (void)(call); }, words, __LINE__)
