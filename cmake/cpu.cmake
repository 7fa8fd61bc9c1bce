# credal_fast::credal_fast: the CPU engine behind the public headers.
find_package(Threads REQUIRED)

add_library(credal_fast)
add_library(credal_fast::credal_fast ALIAS credal_fast)
credal_fast_settings(credal_fast)
foreach(name estimators guard kernel labels permutation plan two_sample)
  target_sources(credal_fast PRIVATE csrc/common/${name}.cpp)
endforeach()
foreach(name bandwidth blocks columns gradient gram isa labels linear median mmd packed pool product run scan sums
        thread_count tiles two_sample walk)
  target_sources(credal_fast PRIVATE csrc/cpu/${name}.cpp)
endforeach()
target_include_directories(credal_fast INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc/include>)
target_compile_features(credal_fast PUBLIC cxx_std_17)
target_compile_definitions(credal_fast PRIVATE CREDAL_FAST_VERSION="${PROJECT_VERSION}")
if(NOT BUILD_SHARED_LIBS)
  target_compile_definitions(credal_fast INTERFACE CREDAL_FAST_STATIC)
endif()
target_link_libraries(credal_fast PRIVATE Threads::Threads)

# Compiles the tile kernels once more, into the namespace `isa`, with vectors of `bytes` and the flags that follow.
function(credal_fast_add_isa isa bytes)
  set(target credal_fast_${isa})
  add_library(${target} OBJECT csrc/cpu/simd/table.cpp)
  credal_fast_settings(${target})
  target_compile_definitions(${target} PRIVATE CF_ISA=${isa} CF_VECTOR_BYTES=${bytes})
  target_compile_options(${target} PRIVATE -ffp-contract=fast -fno-math-errno ${ARGN})
  # Unoptimised, the tile kernels are many times slower: a parent project with no build type should not get that.
  target_compile_options(${target} PRIVATE $<$<CONFIG:>:-O2>)
  target_sources(credal_fast PRIVATE $<TARGET_OBJECTS:${target}>)
  string(TOUPPER ${isa} upper)
  target_compile_definitions(credal_fast PRIVATE CF_HAS_${upper})
  set_property(GLOBAL APPEND PROPERTY CREDAL_FAST_ISA_TARGETS ${target})
endfunction()

# Asks the compiler, which also knows when it is cross-compiling.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" CREDAL_FAST_X86_64)

credal_fast_add_isa(baseline 16)
if(CREDAL_FAST_X86_64)
  credal_fast_add_isa(avx2 32 -mavx2 -mfma)
  credal_fast_add_isa(avx512 64 -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
  if(CREDAL_FAST_TESTS)
    # The compiler splits each 64-byte vector, so the AVX-512 tile shape runs, slowly, on any x86-64 CPU.
    credal_fast_add_isa(avx512_shape 64 -Wno-psabi -O1)
  endif()
endif()
