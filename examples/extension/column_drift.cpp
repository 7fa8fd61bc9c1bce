// A pybind11 extension of your own on top of credal_fast: the MMD² of each column by itself.
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <credal_fast/credal_fast.hpp>

namespace cf = credal_fast;
namespace py = pybind11;

using Array = py::array_t<double, py::array::c_style | py::array::forcecast>;

static cf::MatrixView view(const Array& array) {
  if (array.ndim() != 2) throw py::value_error("a sample must have shape (rows, columns)");
  return {array.data(), array.shape(0), array.shape(1)};
}

static std::vector<double> per_column(const Array& source, const Array& target, double sigma) {
  const cf::MatrixView x = view(source), y = view(target);
  const py::gil_scoped_release released;
  std::vector<double> values;
  for (cf::Index k = 0; k < x.cols(); ++k) values.push_back(cf::mmd2(x, y, cf::Kernel::gaussian(sigma).on({k})));
  return values;
}

PYBIND11_MODULE(column_drift, module) { module.def("per_column", per_column); }
