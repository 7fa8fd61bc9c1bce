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

# Ends the build of the CUDA backend. With AUTO the rest goes on, and `credal_fast.info()` reports the reason.
macro(without_cuda reason)
  unset(CMAKE_CUDA_COMPILER CACHE)  # so that the next configuration looks again
  if(wanted STREQUAL ON)
    message(FATAL_ERROR "CREDAL_FAST_CUDA is ON, but ${reason}")
  endif()
  message(STATUS "credal_fast is built without its CUDA backend, because ${reason}")
  if(SKBUILD)
    file(WRITE ${PROJECT_BINARY_DIR}/cuda_failure.txt "${reason}")
    install(FILES ${PROJECT_BINARY_DIR}/cuda_failure.txt DESTINATION credal_fast)
  endif()
  return()
endmacro()

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(NOT CUDAToolkit_FOUND)
  without_cuda("no working nvcc 12 or later was found on PATH or in CUDACXX")
endif()

# Machine code for every family that this nvcc knows, since a driver older than the toolkit rejects PTX. sm_86 and sm_89
# run the code for sm_80. Later cards compile the PTX for 90.
set(architectures 75-real 80-real 90)
if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
  list(APPEND architectures 100-real 120-real)
endif()
if(DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(architectures ${CMAKE_CUDA_ARCHITECTURES})
elseif(NOT "$ENV{CUDAARCHS}" STREQUAL "")
  set(architectures $ENV{CUDAARCHS})
endif()

# A failure in enable_language cannot be caught, so a small project tries the compiler first.
string(REPLACE ";" "," listed "${architectures}")
set(given "")
foreach(name CMAKE_CUDA_FLAGS CMAKE_CUDA_HOST_COMPILER)
  if(${name})
    list(APPEND given "-D${name}=${${name}}")
  endif()
endforeach()
execute_process(COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${CMAKE_CURRENT_LIST_DIR}/cuda_probe ${PROJECT_BINARY_DIR}/cuda_probe
  --build-generator ${CMAKE_GENERATOR} --build-makeprogram ${CMAKE_MAKE_PROGRAM} --build-noclean
  --build-options -DCMAKE_CUDA_COMPILER=${CMAKE_CUDA_COMPILER} -DARCHITECTURES=${listed} ${given}
  RESULT_VARIABLE failed OUTPUT_VARIABLE output ERROR_VARIABLE output)
if(failed)
  file(REMOVE_RECURSE ${PROJECT_BINARY_DIR}/cuda_probe)
  include(${CMAKE_CURRENT_LIST_DIR}/cuda_failure.cmake)
  credal_fast_cuda_failure(reason ${CUDAToolkit_VERSION} "${output}")
  without_cuda("${reason}")
endif()
enable_language(CUDA)

add_library(credal_fast_cuda ${CREDAL_FAST_CUDA_KERNELS} ${CREDAL_FAST_CUDA_HOST_SOURCES})
add_library(credal_fast::cuda ALIAS credal_fast_cuda)
credal_fast_settings(credal_fast_cuda)
set_target_properties(credal_fast_cuda PROPERTIES
  EXPORT_NAME cuda
  CUDA_ARCHITECTURES "${architectures}"
  CUDA_STANDARD 17
  CUDA_VISIBILITY_PRESET hidden
  CUDA_RUNTIME_LIBRARY None)
target_link_libraries(credal_fast_cuda PUBLIC credal_fast PRIVATE CUDA::cudart_static)
if(BUILD_SHARED_LIBS)  # these are hidden in the shared credal_fast
  target_sources(credal_fast_cuda PRIVATE ${CREDAL_FAST_CUDA_COMMON})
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
  if(SKBUILD AND wanted STREQUAL AUTO)
    # pip cannot go on after a failed build, so these targets are built by the install step, which can.
    set_target_properties(credal_fast_cuda _credal_fast_cuda PROPERTIES EXCLUDE_FROM_ALL ON)
    set(CREDAL_FAST_CUDA_COMPONENT COMPONENT cuda EXCLUDE_FROM_ALL)
    configure_file(${CMAKE_CURRENT_LIST_DIR}/cuda_optional.cmake.in cuda_optional.cmake @ONLY)
    install(SCRIPT ${PROJECT_BINARY_DIR}/cuda_optional.cmake)
  endif()
  install(TARGETS _credal_fast_cuda LIBRARY DESTINATION credal_fast ${CREDAL_FAST_CUDA_COMPONENT})
endif()
