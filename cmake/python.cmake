# The extension module. threadpoolctl finds it by its file name.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

pybind11_add_module(_credal_fast_cpu NO_EXTRAS csrc/python/cpu_module.cpp)
credal_fast_settings(_credal_fast_cpu)
target_link_libraries(_credal_fast_cpu PRIVATE credal_fast)
install(TARGETS _credal_fast_cpu LIBRARY DESTINATION credal_fast)
