cmake_minimum_required(VERSION 3.20)
project(column_drift CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(credal_fast REQUIRED)  # scikit-build-core finds it through the installed package's entry point

pybind11_add_module(column_drift NO_EXTRAS column_drift.cpp)
target_link_libraries(column_drift PRIVATE credal_fast::credal_fast)
install(TARGETS column_drift LIBRARY DESTINATION .)
