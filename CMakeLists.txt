cmake_minimum_required(VERSION 3.20)
project(credal_fast VERSION 0.1.0 LANGUAGES NONE)

# Without a usable compiler, a Python install still succeeds and runs on the Numba backend.
if(SKBUILD)
  include(CheckLanguage)
  check_language(CXX)
  if(WIN32 OR NOT CMAKE_CXX_COMPILER)
    message(WARNING "No supported C++ compiler: credal_fast is installed with its Numba backend alone")
    return()
  endif()
endif()
enable_language(CXX)

option(CREDAL_FAST_PYTHON "Build the Python extension" ${SKBUILD})
option(CREDAL_FAST_TESTS "Build the C++ tests, and the AVX-512 tile shape for CPUs without it" OFF)
option(CREDAL_FAST_WERROR "Treat warnings as errors" OFF)
set(CREDAL_FAST_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(cmake/settings.cmake)
include(cmake/cpu.cmake)

if(CREDAL_FAST_PYTHON)
  include(cmake/python.cmake)
endif()
if(CREDAL_FAST_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
