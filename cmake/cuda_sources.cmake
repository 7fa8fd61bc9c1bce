# The CUDA engine's sources, which both nvcc and the emulator in tests/cuda build.
set(CREDAL_FAST_CUDA_KERNELS blocks.cu fold.cu gradient.cu gram.cu groups.cu labels.cu linear.cu median.cu pack.cu product.cu rows.cu
                             scan.cu sums.cu)
set(CREDAL_FAST_CUDA_HOST_SOURCES api.cpp estimators.cpp plan.cpp run.cpp two_sample.cpp)
# Those of csrc/common that it calls, and that the public headers do not declare.
set(CREDAL_FAST_CUDA_COMMON estimators.cpp guard.cpp labels.cpp plan.cpp two_sample.cpp)
list(TRANSFORM CREDAL_FAST_CUDA_COMMON PREPEND ${CMAKE_CURRENT_LIST_DIR}/../csrc/common/)
list(TRANSFORM CREDAL_FAST_CUDA_KERNELS PREPEND ${CMAKE_CURRENT_LIST_DIR}/../csrc/cuda/)
list(TRANSFORM CREDAL_FAST_CUDA_HOST_SOURCES PREPEND ${CMAKE_CURRENT_LIST_DIR}/../csrc/cuda/)
