#pragma once

// For formulas that host and device share. They are always inlined: a copy left out of line would be shared by objects
// built for different instruction sets, and the linker would keep whichever it met first.
#if defined(__CUDACC__)
#define CF_INLINE __host__ __device__ __forceinline__
#else
#define CF_INLINE inline __attribute__((always_inline))
#endif
