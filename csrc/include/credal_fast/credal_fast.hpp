// The public C++17 API of credal_fast.
//
// Every function may be called from several threads at once, and after a fork. Results are bitwise equal across runs
// and thread counts. Each kernel value is within 2e-5 (float32) or 1e-11 (float64) of direct float64 differences,
// relative to the largest value for an unbounded kernel.
//
// Exceptions:
//   std::invalid_argument  a shape, a parameter or a non-finite value; the message names the argument
//   std::overflow_error    the values of an unbounded kernel, or a weighted sum, do not fit their type
//   std::runtime_error     CREDAL_FAST_ISA names an instruction set that this CPU cannot run
//   std::bad_alloc, and whatever Options::progress throws
#pragma once

#include "credal_fast/gram.hpp"
#include "credal_fast/groups.hpp"
#include "credal_fast/kernel.hpp"
#include "credal_fast/landmarks.hpp"
#include "credal_fast/mmd.hpp"
#include "credal_fast/runtime.hpp"
#include "credal_fast/sums.hpp"
#include "credal_fast/two_sample.hpp"
#include "credal_fast/views.hpp"
