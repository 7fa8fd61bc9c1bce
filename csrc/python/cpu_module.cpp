// Bindings of the CPU engine, in the shape of the Python backend protocol. Python has checked the samples' values.
#include <pthread.h>
#include <pybind11/numpy.h>

#include <optional>

#include "common/permutation.hpp"
#include "cpu/arithmetics.hpp"
#include "cpu/batch.hpp"
#include "cpu/gradient.hpp"
#include "cpu/labels.hpp"
#include "cpu/paired.hpp"
#include "cpu/pool.hpp"
#include "cpu/rounding.hpp"
#include "cpu/scan.hpp"
#include "credal_fast/credal_fast.hpp"
#include "python/arguments.hpp"

namespace credal_fast::python {
namespace {

// Equals INTERFACE_VERSION in credal_fast/_backends/cpp.py.
constexpr int kInterfaceVersion = 5;

template <class T>
using Vector = std::optional<py::array_t<T, py::array::c_style | py::array::forcecast>>;
using MaybeArray = std::optional<py::array>;
using Key = std::optional<std::pair<std::uint64_t, std::uint64_t>>;  // the seed and the stream of a shuffle
using Grouped = std::tuple<py::array, Vector<Index>, Vector<Index>>;

unsigned long main_thread = 0;

// From (float64, threads, report, averaged, coarse).
Options to_options(const py::tuple& fields) {
  const Precision finer = fields[3].cast<bool>() ? Precision::averaged : Precision::automatic;
  const Precision narrow = fields[4].cast<bool>() ? Precision::int8 : finer;
  Options options{fields[1].cast<int>(), fields[0].cast<bool>() ? Precision::float64 : narrow, false, {}};
  // Only the main thread receives Ctrl-C. Others leave the GIL alone, which an exiting interpreter would not grant.
  const py::handle report = PyTuple_GET_ITEM(fields.ptr(), 2);
  if (!report.is_none() || PyThread_get_thread_ident() == main_thread) options.progress = to_progress(report);
  return options;
}

// NumPy has no bfloat16, so its bits come as a record of two bytes: BFLOAT16 in credal_fast/_arrays/narrow.py.
std::optional<ScalarType> type_of(const py::array& array) {
  if (py::isinstance<py::array_t<float>>(array)) return ScalarType::float32;
  if (py::isinstance<py::array_t<double>>(array)) return ScalarType::float64;
  if (py::isinstance<py::array_t<std::int8_t>>(array)) return ScalarType::int8;
  if (py::isinstance<py::array_t<std::uint8_t>>(array)) return ScalarType::uint8;
  if (array.dtype().equal(py::dtype("float16"))) return ScalarType::float16;
  if (array.dtype().has_fields() && array.itemsize() == 2) return ScalarType::bfloat16;
  return {};
}

template <bool Mutable, class Pointer>
BasicMatrixView<Mutable> view_of(const py::array& array, Pointer data) {
  const std::optional<ScalarType> type = type_of(array);
  if (array.ndim() != 2 || !type)
    throw py::type_error("expected a 2-D array of float32 or float64, or of a narrow type");
  const Index size = size_of(*type);
  return {data, *type, array.shape(0), array.shape(1), array.strides(0) / size, array.strides(1) / size};
}

MatrixView to_view(const py::array& array) { return view_of<false>(array, array.data()); }
MutableMatrixView to_mutable_view(py::array& array) { return view_of<true>(array, array.mutable_data()); }

template <class T>
Span<T> to_span(const Vector<T>& values) {
  return values ? Span<T>(values->data(), values->size()) : Span<T>();
}

detail::OrderedSample to_ordered(const py::array& array, const Key& key) {
  detail::OrderedSample sample{to_view(array)};
  if (key) sample.shuffle.emplace(sample.matrix.rows(), key->first, key->second);
  return sample;
}

GroupedRows to_grouped(const Grouped& fields) {
  const auto& [rows, sizes, order] = fields;
  return {to_view(rows), to_span(sizes), to_span(order)};
}

// Hands a vector's memory to NumPy, as rows of `Scalar`s if its entries are structs of them.
template <class Scalar, class T>
py::array to_array(std::vector<T> values) {
  auto owner = std::make_unique<std::vector<T>>(std::move(values));
  const py::capsule keeper(owner.get(), [](void* vector) { delete static_cast<std::vector<T>*>(vector); });
  const std::vector<T>& kept = *owner.release();
  std::vector<std::size_t> shape{kept.size()};
  if (sizeof(T) > sizeof(Scalar)) shape.push_back(sizeof(T) / sizeof(Scalar));
  return py::array_t<Scalar>(shape, reinterpret_cast<const Scalar*>(kept.data()), keeper);
}

// Calls function(arguments...) without the GIL. The arguments are converted before it is released.
template <class Function, class... Arguments>
auto released(Function function, Arguments&&... arguments) {
  const py::gil_scoped_release unheld;
  return function(std::forward<Arguments>(arguments)...);
}

void gram_into(const py::tuple& terms, const py::array& x, const MaybeArray& y, py::array out,
               const py::tuple& options) {
  const auto both = [](auto&&... arguments) { gram(arguments...); };
  if (y) return released(both, to_view(x), to_view(*y), to_kernel(terms), to_mutable_view(out), to_options(options));
  released(both, to_view(x), to_kernel(terms), to_mutable_view(out), to_options(options));
}

py::array product_shaped(const py::array& x, const py::array& v) {
  return py::array_t<double>({to_view(x).rows(), to_view(v).cols()});
}

py::array product(const py::tuple& terms, const py::array& x, const MaybeArray& y, const py::array& v,
                  const py::tuple& options) {
  const auto both = [](auto&&... arguments) { gram_product(arguments...); };
  py::array out = product_shaped(x, v);
  if (y) {
    released(both, to_view(x), to_view(*y), to_kernel(terms), to_view(v), to_mutable_view(out), to_options(options));
  } else {
    released(both, to_view(x), to_kernel(terms), to_view(v), to_mutable_view(out), to_options(options));
  }
  return out;
}

// The C++ API's estimator, which Python has no use for but to test that its own agrees.
std::tuple<double, double, Index> landmark_estimate(const py::tuple& terms, const py::array& x, const py::array& y,
                                                    double tolerance, std::uint64_t seed) {
  const LandmarkMmd found =
      released(landmark_mmd2, to_view(x), to_view(y), to_kernel(terms), Landmarks{tolerance, seed}, Options{});
  return {found.mmd2, found.standard_error, found.landmarks};
}

void bind_sums(py::module_& module) {
  module.def("cross_sum", [](const py::tuple& terms, const py::array& x, const py::array& y, const Vector<double>& wx,
                             const Vector<double>& wy, const py::tuple& options) {
    return released(cross_sum, to_view(x), to_view(y), to_kernel(terms), to_span(wx), to_span(wy), to_options(options));
  });
  module.def("self_sums",
             [](const py::tuple& terms, const py::array& x, const Vector<double>& w, const py::tuple& options) {
               const SelfSums sums = released(self_sums, to_view(x), to_kernel(terms), to_span(w), to_options(options));
               return std::pair(sums.off_diagonal, sums.diagonal);
             });
  module.def("byte_sums",
             [](const py::tuple& terms, const py::array& x, const py::array& y, const Vector<double>& wx,
                const Vector<double>& wy, const py::tuple& options) -> py::object {
               const auto sums = released(detail::byte_sums, to_view(x), to_view(y), to_kernel(terms), to_span(wx),
                                          to_span(wy), to_options(options));
               if (!sums) return py::none();
               return py::make_tuple(sums->x.off_diagonal, sums->x.diagonal, sums->y.off_diagonal, sums->y.diagonal,
                                     sums->cross, sums->error);
             });
  module.def("self_moments", [](const py::tuple& terms, const py::array& x, const py::tuple& options) {
    SelfMoments moments = released(self_moments, to_view(x), to_kernel(terms), to_options(options));
    return std::pair(to_array<double>(std::move(moments.row_sums)), moments.sum_of_squares);
  });
  module.def("linear_terms", [](const py::tuple& terms, const py::array& x, const py::array& y, const Key& x_key,
                                const Key& y_key, const py::tuple& options) {
    return to_array<double>(released(detail::ordered_linear_terms, to_ordered(x, x_key), to_ordered(y, y_key),
                                     to_kernel(terms), to_options(options)));
  });
  module.def("block_sums", [](const py::tuple& terms, const py::array& x, const py::array& y, const Key& x_key,
                              const Key& y_key, Index size, const py::tuple& options) {
    static_assert(sizeof(BlockSums) == 5 * sizeof(double));
    return to_array<double>(released(detail::ordered_block_sums, to_ordered(x, x_key), to_ordered(y, y_key),
                                     to_kernel(terms), size, to_options(options)));
  });
}

// Flat arrays, which Python shapes.
py::tuple sums_by_group(const py::tuple& terms, bool separate, const Grouped& x, const std::optional<Grouped>& y,
                        bool squares, Index split_rows, const py::tuple& options) {
  const auto both = [](auto&&... arguments) { return group_sums(arguments...); };
  const GroupExtras extras{separate, squares, split_rows};
  GroupSums sums = y ? released(both, to_grouped(x), to_grouped(*y), to_kernel(terms), extras, to_options(options))
                     : released(both, to_grouped(x), to_kernel(terms), extras, to_options(options));
  return py::make_tuple(to_array<double>(std::move(sums.pairs)), to_array<double>(std::move(sums.diagonal)),
                        to_array<double>(std::move(sums.squares)), sums.trusted_mmd2);
}

// These return flat arrays, which Python shapes.
void bind_labels_and_gradient(py::module_& module) {
  module.def("random_labels", [](Index rows, Index ones, Index count, std::uint64_t seed, const py::tuple& options) {
    return to_array<std::uint32_t>(released(detail::random_labels, rows, ones, count, seed, to_options(options)));
  });
  module.def("label_sums", [](const py::tuple& terms, bool separate, const py::array& z,
                              const Vector<std::uint32_t>& labels, const py::tuple& options) {
    detail::LabelSums sums =
        released(detail::label_sums, to_view(z), to_kernel(terms), separate, to_span(labels), to_options(options));
    return py::make_tuple(to_array<double>(std::move(sums.within)), to_array<double>(std::move(sums.marginal)),
                          to_array<double>(std::move(sums.total)), to_array<double>(std::move(sums.squares)));
  });
  module.def("gradient", [](const py::tuple& terms, const py::array& x, const MaybeArray& y, const Vector<double>& w,
                            const py::tuple& options) {
    detail::Gradient result = released(detail::gradient, to_view(x), to_view(y ? *y : x), !y, to_kernel(terms),
                                       to_span(w), to_options(options));
    return py::make_tuple(to_array<double>(std::move(result.values)), to_array<double>(std::move(result.rows)),
                          to_array<double>(std::move(result.log_sigmas)));
  });
}

// `released`, on the fields of credal_fast._backends.cpp.Batch. Only the main thread borrows a team: an exiting
// interpreter may cancel another, which cannot unwind through OpenMP.
template <class Function, class... Arguments>
bool on_batch(Function function, const py::tuple& fields, Arguments&&... arguments) {
  std::vector<Kernel> kernels;
  for (py::handle terms : fields[0]) kernels.push_back(to_kernel(terms.cast<py::tuple>()));
  const detail::Batch batch{fields[1].cast<Index>(), std::move(kernels), to_view(fields[2].cast<py::array>()),
                            to_view(fields[3].cast<py::array>())};
  const auto [parallel, size] = fields[4].cast<std::pair<std::uintptr_t, int>>();
  const detail::BorrowedTeam team(reinterpret_cast<detail::BorrowedTeam::Parallel>(parallel),
                                  parallel != 0 && PyThread_get_thread_ident() == main_thread ? size : 0);
  return released(function, batch, std::forward<Arguments>(arguments)...);
}

detail::RowGradients to_gradients(MaybeArray& x, MaybeArray& y) {
  const auto wanted = [](MaybeArray& out) { return out ? std::optional(to_mutable_view(*out)) : std::nullopt; };
  return {wanted(x), wanted(y)};
}

// These write into the caller's arrays, and return whether they took the batch.
void bind_batches(py::module_& module) {
  module.def("batch_mmd2", [](const py::tuple& batch, bool unbiased, py::array out, MaybeArray by_x, MaybeArray by_y,
                              const py::tuple& options) {
    return on_batch(detail::batch_mmd2, batch, unbiased, to_mutable_view(out), to_gradients(by_x, by_y),
                    to_options(options));
  });
  module.def("batch_product", [](const py::tuple& batch, const py::array& v, py::array out, const py::tuple& options) {
    return on_batch(detail::batch_product, batch, to_view(v), to_mutable_view(out), to_options(options));
  });
  module.def("batch_product_gradients", [](const py::tuple& batch, const py::array& outer, const py::array& v,
                                           MaybeArray by_x, MaybeArray by_y, const py::tuple& options) {
    return on_batch(detail::batch_product_gradients, batch, to_view(outer), to_view(v), to_gradients(by_x, by_y),
                    to_options(options));
  });
}

void bind_packed_sample(py::module_& module) {
  py::class_<PackedSample>(module, "PackedSample", py::module_local())
      .def(py::init([](const py::tuple& terms, const py::array& y, const py::tuple& options) {
             const auto pack = [](auto&&... arguments) { return PackedSample(arguments...); };
             return released(pack, to_view(y), to_kernel(terms), to_options(options));
           }),
           py::keep_alive<1, 3>())
      .def("cross_sum",
           [](const PackedSample& packed, const py::array& x, const py::tuple& options) {
             return released(std::mem_fn(&PackedSample::cross_sum), packed, to_view(x), to_options(options));
           })
      .def("product", [](const PackedSample& packed, const py::array& x, const py::array& v, const py::tuple& options) {
        py::array out = product_shaped(x, v);
        released(std::mem_fn(&PackedSample::gram_product), packed, to_view(x), to_view(v), to_mutable_view(out),
                 to_options(options));
        return out;
      });
}

void bind_runtime(py::module_& module) {
  module.attr("interface_version") = kInterfaceVersion;
  module.attr("version") = version();
  module.def("default_threads", default_threads);
  module.def("set_default_threads", set_default_threads);
  module.def("instruction_sets", instruction_sets);
  module.def("instruction_set", instruction_set);
  module.def("set_instruction_set", set_instruction_set);
  module.def("arithmetics", arithmetics);
  module.def("last_instruction_set", detail::take_last_instruction_set);
  module.def("last_integer_arithmetic", detail::take_last_integer_arithmetic);
}

}  // namespace

PYBIND11_MODULE(_credal_fast_cpu, module) {
  main_thread = py::module_::import("threading").attr("main_thread")().attr("ident").cast<unsigned long>();
  pthread_atfork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });
  translate_overflow_to_value_error();

  module.def("landmark_mmd2", landmark_estimate);
  module.def("gram", gram_into);
  module.def("product", product);
  module.def("group_sums", sums_by_group);
  module.def("first_nonfinite_row", [](const py::array& x, const py::tuple& options) {
    return released(detail::first_nonfinite_row, to_view(x), to_options(options));
  });
  module.def("widened", [](const py::array& x) {
    const MatrixView narrow = to_view(x);
    py::array_t<float> out({narrow.rows(), narrow.cols()});
    released(detail::widened, narrow, out.mutable_data());
    return out;
  });
  module.def("permutation", [](Index count, std::uint64_t seed, std::uint64_t stream) {
    const Options options = to_options(py::make_tuple(false, 1, py::none(), false, false));
    return to_array<Index>(released(detail::stoppable_permutation, count, seed, stream, options));
  });
  module.def("median_distance", [](std::string_view metric, const py::array& x, const py::tuple& options) {
    const Distance distance = metric == "euclidean" ? Distance::euclidean : Distance::manhattan;
    return released(median_distance, to_view(x), distance, to_options(options));
  });
  bind_sums(module);
  bind_labels_and_gradient(module);
  bind_batches(module);
  bind_packed_sample(module);
  bind_runtime(module);
}

}  // namespace credal_fast::python
