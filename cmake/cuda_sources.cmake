# The CUDA engine's sources, which both nvcc and the emulator in tests/cuda build.
set(CREDAL_FAST_CUDA_KERNELS blocks.cu fold.cu gradient.cu gram.cu labels.cu linear.cu median.cu pack.cu product.cu scan.cu sums.cu)
set(CREDAL_FAST_CUDA_HOST_SOURCES api.cpp plan.cpp run.cpp)
list(TRANSFORM CREDAL_FAST_CUDA_KERNELS PREPEND ${CMAKE_CURRENT_LIST_DIR}/../csrc/cuda/)
list(TRANSFORM CREDAL_FAST_CUDA_HOST_SOURCES PREPEND ${CMAKE_CURRENT_LIST_DIR}/../csrc/cuda/)
