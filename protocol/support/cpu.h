// Asking more of the processor in the few loops that a frame spends its time in.
#ifndef PROTOCOL_SUPPORT_CPU_H
#define PROTOCOL_SUPPORT_CPU_H

#include <stddef.h>
#include <stdint.h>

enum {
    CACHE_LINE = 64,
};

// Vectors that can be loaded from, and stored to, any array of their numbers.
typedef float float4 __attribute__((vector_size(16), aligned(4), may_alias));
typedef int32_t int4 __attribute__((vector_size(16), aligned(4), may_alias));
typedef double double2 __attribute__((vector_size(16), aligned(8), may_alias));
typedef double double4 __attribute__((vector_size(32), aligned(8), may_alias));

#define UNLIKELY(condition) __builtin_expect((condition) != 0, 0)
#define NOINLINE __attribute__((noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))

// A function that only prefetches must be ALWAYS_INLINE, or GCC may drop the calls to it.

static ALWAYS_INLINE void prefetch_bytes(const void *start, size_t size) {
    for (size_t offset = 0; offset < size; offset += CACHE_LINE)
        __builtin_prefetch((const char *)start + offset);
}

/// Asks for memory that a loop is coming to. It may lie past the end of the array.
static ALWAYS_INLINE void prefetch_after(const void *at, size_t bytes) {
    __builtin_prefetch((const void *)((uintptr_t)at + bytes)); // NOLINT(performance-no-int-to-ptr)
}

/// Compiles a function a second time for processors with AVX2. The loader picks one of the two,
/// which is too early for ThreadSanitizer, and both give the same bits. The function must be
/// static, or GCC exports it from the library.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define ALSO_FOR_AVX2 __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define ALSO_FOR_AVX2
#endif

#endif
