# Whether this nvcc builds one small kernel of the engine for the chosen architectures.
cmake_minimum_required(VERSION 3.20)
string(REPLACE "," ";" CMAKE_CUDA_ARCHITECTURES "${ARCHITECTURES}")
project(cuda_probe LANGUAGES CUDA)

set(csrc ${PROJECT_SOURCE_DIR}/../../csrc)
add_library(probe OBJECT ${csrc}/cuda/fold.cu)
set_target_properties(probe PROPERTIES CUDA_STANDARD 17)
target_include_directories(probe PRIVATE ${csrc} ${csrc}/include)
