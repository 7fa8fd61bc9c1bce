# credal_fast::cuda, and the optional Python module over it. No GPU or driver is needed to build them.
set(default AUTO)
if(NOT "$ENV{CREDAL_FAST_CUDA}" STREQUAL "")
  set(default "$ENV{CREDAL_FAST_CUDA}")
endif()
set(CREDAL_FAST_CUDA "${default}" CACHE STRING "Build the CUDA backend: AUTO (if nvcc is found), ON or OFF")
set_property(CACHE CREDAL_FAST_CUDA PROPERTY STRINGS AUTO ON OFF)
string(TOUPPER "${CREDAL_FAST_CUDA}" wanted)
if(NOT wanted MATCHES "^(AUTO|ON|OFF)$")
  message(FATAL_ERROR "CREDAL_FAST_CUDA must be AUTO, ON or OFF, got ${CREDAL_FAST_CUDA}")
endif()

include(${CMAKE_CURRENT_LIST_DIR}/cuda_sources.cmake)
if(wanted STREQUAL OFF)
  return()
endif()

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(NOT CUDAToolkit_FOUND)
  unset(CMAKE_CUDA_COMPILER CACHE)  # so that the next configuration looks again
  if(wanted STREQUAL ON)
    message(FATAL_ERROR "CREDAL_FAST_CUDA is ON, but no working nvcc 12 or later was found: put it on PATH or set CUDACXX")
  endif()
  message(STATUS "No working nvcc 12 or later: credal_fast is built without its CUDA backend")
  return()
endif()

# Machine code for sm_80 (which sm_86 and sm_89 run) and sm_90. Turing compiles the PTX for 75, and newer cards that for 90.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND "$ENV{CUDAARCHS}" STREQUAL "")
  set(CMAKE_CUDA_ARCHITECTURES 75-virtual 80-real 90)
endif()
enable_language(CUDA)

add_library(credal_fast_cuda ${CREDAL_FAST_CUDA_KERNELS} ${CREDAL_FAST_CUDA_HOST_SOURCES})
add_library(credal_fast::cuda ALIAS credal_fast_cuda)
credal_fast_settings(credal_fast_cuda)
set_target_properties(credal_fast_cuda PROPERTIES
  EXPORT_NAME cuda
  CUDA_STANDARD 17
  CUDA_VISIBILITY_PRESET hidden
  CUDA_RUNTIME_LIBRARY None)
target_link_libraries(credal_fast_cuda PUBLIC credal_fast PRIVATE CUDA::cudart_static)
if(BUILD_SHARED_LIBS)  # these are hidden in the shared credal_fast
  target_sources(credal_fast_cuda PRIVATE csrc/common/estimators.cpp csrc/common/guard.cpp csrc/common/plan.cpp)
endif()

# Float32 division and roots are good to 2 ulp this way. ptxas warns of any spill, and of any array in local memory.
set(flags -prec-div=false -prec-sqrt=false -Xptxas=--warn-on-spills,--warn-on-local-memory-usage -Xcompiler=-Wall,-Wextra)
if(CREDAL_FAST_WERROR)
  list(APPEND flags --Werror=all-warnings -Xptxas=--warning-as-error)
endif()
target_compile_options(credal_fast_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${flags}>")

if(CREDAL_FAST_PYTHON)
  if(BUILD_SHARED_LIBS)
    message(FATAL_ERROR "The CUDA module for Python needs BUILD_SHARED_LIBS=OFF")
  endif()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  pybind11_add_module(_credal_fast_cuda NO_EXTRAS csrc/python/cuda_module.cpp)
  credal_fast_settings(_credal_fast_cuda)
  set_target_properties(_credal_fast_cuda PROPERTIES CUDA_RUNTIME_LIBRARY None)
  target_link_libraries(_credal_fast_cuda PRIVATE credal_fast_cuda CUDA::cudart_static)
  # Keeps this copy of the runtime apart from those of CuPy and torch.
  target_link_options(_credal_fast_cuda PRIVATE LINKER:--exclude-libs,ALL)
  install(TARGETS _credal_fast_cuda LIBRARY DESTINATION credal_fast)
endif()
