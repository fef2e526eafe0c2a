// Asking more of the processor in the few loops that a frame spends its time in.
#ifndef PROTOCOL_SUPPORT_CPU_H
#define PROTOCOL_SUPPORT_CPU_H

enum {
    CACHE_LINE = 64,
};

#define ALWAYS_INLINE inline __attribute__((always_inline))

/// Compiles a function a second time for processors with AVX2. The loader picks one of the two,
/// which is too early for ThreadSanitizer, and both give the same bits. The function must be
/// static, or GCC exports it from the library.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define ALSO_FOR_AVX2 __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define ALSO_FOR_AVX2
#endif

#endif
