#pragma once

// Marks what a shared build exports. A static build defines CREDAL_FAST_STATIC, so that a library which embeds it does
// not export it in turn.
#if defined(CREDAL_FAST_STATIC)
#define CREDAL_FAST_API
#else
#define CREDAL_FAST_API __attribute__((visibility("default")))
#endif
