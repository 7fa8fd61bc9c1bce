// Conversions from the Python backend protocol's arguments that do not depend on where the samples live.
#pragma once

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <exception>
#include <stdexcept>
#include <string_view>

#include "common/families.hpp"

namespace credal_fast::python {

namespace py = pybind11;

// From a tuple of credal_fast._backends.protocol.Term.
inline Kernel to_kernel(const py::tuple& terms) {
  std::vector<Kernel::Term> converted;
  for (py::handle item : terms) {
    const auto fields = item.cast<py::tuple>();
    const auto number = [&](int i) { return fields[i].cast<double>(); };
    converted.push_back({detail::family_named(fields[0].cast<std::string_view>()), number(1), number(2), number(3),
                         number(4), number(5),
                         fields[6].is_none() ? std::vector<Index>() : fields[6].cast<std::vector<Index>>(),
                         fields[7].is_none() ? std::vector<double>() : fields[7].cast<std::vector<double>>()});
  }
  return Kernel(std::move(converted));
}

// A progress function for a call that has released the GIL: it delivers Ctrl-C, then calls `report` unless that is
// None. The caller keeps `report` alive.
inline auto to_progress(py::handle report) {
  return [report](double fraction) {
    py::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
    if (!report.is_none()) report(fraction);
  };
}

// Overflow comes from the input's values, so Python sees it as bad input.
inline void translate_overflow_to_value_error() {
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const std::overflow_error& error) {
      PyErr_SetString(PyExc_ValueError, error.what());
    }
  });
}

}  // namespace credal_fast::python
