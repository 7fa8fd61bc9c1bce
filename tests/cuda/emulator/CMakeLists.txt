# The CUDA engine and its Python module, built for the host. A project of its own, so that none of it can be installed.
cmake_minimum_required(VERSION 3.20)
project(credal_fast_emulator LANGUAGES CXX)

option(SANITIZE "AddressSanitizer, and checks of alignment and bounds" ON)

get_filename_component(root ${PROJECT_SOURCE_DIR}/../../.. ABSOLUTE)
include(${root}/cmake/cuda_sources.cmake)
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
add_compile_definitions(CREDAL_FAST_STATIC CF_LOG2_STEPS_PER_LAUNCH=23 CF_LOG2_LARGE_WORKSPACE=17)
add_compile_options(-Wall -Wextra -Wshadow -Werror -Wno-unknown-pragmas -fno-strict-aliasing -fno-math-errno -g1)
include_directories(include ${root}/csrc ${root}/csrc/include)  # the stand-ins come first
if(SANITIZE)
  set(sanitize -fsanitize=address,alignment,bounds -fno-sanitize-recover=all -fno-sanitize-address-use-after-scope)
  add_link_options(-fsanitize=address,alignment,bounds)
endif()

# The emulator is the hardware: it is optimised, and not itself checked.
add_library(device OBJECT controls.cpp device.cpp fiber.cpp runtime.cpp tensor_core.cpp)
target_compile_options(device PRIVATE -O2)

function(add_checked name level)
  add_library(${name} OBJECT ${ARGN})
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
  target_compile_options(${name} PRIVATE ${level} ${sanitize})
endfunction()

set(common kernel.cpp permutation.cpp)
list(TRANSFORM common PREPEND ${root}/csrc/common/)
add_checked(host -O0 ${CREDAL_FAST_CUDA_HOST_SOURCES} ${CREDAL_FAST_CUDA_COMMON} ${common})
list(FILTER CREDAL_FAST_CUDA_KERNELS EXCLUDE REGEX "pack\\.cu$")
add_checked(kernels -O2 ${CREDAL_FAST_CUDA_KERNELS})
add_checked(pack -O1 ${root}/csrc/cuda/pack.cu)

add_library(bindings OBJECT ${root}/csrc/python/cuda_module.cpp)
target_link_libraries(bindings PRIVATE pybind11::module)

# A planted bug: packing reads one row past the edge of a sample.
file(READ ${root}/csrc/cuda/pack.cu source)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${root}/csrc/cuda/pack.cu)
string(REPLACE "position < pack.rows" "position <= pack.rows" planted "${source}")
if(planted STREQUAL source)
  message(FATAL_ERROR "pack.cu no longer has the line in which the read past the edge is planted")
endif()
file(CONFIGURE OUTPUT pack_past_edge.cpp CONTENT "${planted}" @ONLY)
add_checked(pack_past_edge -O1 ${PROJECT_BINARY_DIR}/pack_past_edge.cpp)

foreach(variant pack pack_past_edge)
  add_library(module_${variant} MODULE)
  target_link_libraries(module_${variant} PRIVATE ${variant} kernels host device bindings)
  set_target_properties(module_${variant} PROPERTIES PREFIX "" SUFFIX .so)
endforeach()
set_target_properties(module_pack PROPERTIES OUTPUT_NAME emulator)
set_target_properties(module_pack_past_edge PROPERTIES OUTPUT_NAME emulator_past_edge)

# The public C++ functions, on the emulator.
add_executable(test_api ../test_api.cpp)
target_compile_options(test_api PRIVATE ${sanitize})
target_link_libraries(test_api PRIVATE pack kernels host device)
