// Makes allocations fail on demand, for programs named *allocation_test.c. The linker sends the
// project's calls here, and LeakSanitizer then reports whatever a failure left behind.
#ifndef TESTS_UNIT_SUPPORT_ALLOCATION_H
#define TESTS_UNIT_SUPPORT_ALLOCATION_H

#include <cjson/cJSON.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

static struct {
    bool armed;
    bool lasting; ///< Whether every allocation after the first failure fails too.
    size_t to_allow;
    size_t refused;
} allocations;

static bool refuse_allocation(void) {
    if (!allocations.armed || (allocations.refused && !allocations.lasting))
        return false;
    if (allocations.to_allow) {
        allocations.to_allow--;
        return false;
    }
    allocations.refused++;
    errno = ENOMEM;
    return true;
}

#define WRAP(type, name, parameters, arguments, failure)                                           \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters {                                                                \
        return refuse_allocation() ? (failure) : __real_##name arguments;                          \
    }

// clang-format off
WRAP(void *, malloc, (size_t size), (size), NULL)
WRAP(void *, calloc, (size_t count, size_t size), (count, size), NULL)
WRAP(void *, realloc, (void *old, size_t size), (old, size), NULL)
WRAP(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size), NULL)
WRAP(char *, strdup, (const char *text), (text), NULL)
WRAP(void *, mmap, (void *at, size_t size, int access, int flags, int file, off_t offset),
     (at, size, access, flags, file, offset), MAP_FAILED)
WRAP(void *, mremap, (void *old, size_t old_size, size_t size, int flags, ...),
     (old, old_size, size, flags), MAP_FAILED)
// clang-format on

/// Lets `count` allocations through, cJSON's included, and then fails one or all of the rest.
static inline void fail_allocations_after(size_t count, bool lasting) {
    cJSON_InitHooks(&(cJSON_Hooks){__wrap_malloc, free});
    allocations = (__typeof__(allocations)){.armed = true, .lasting = lasting, .to_allow = count};
}

/// Ends the failures, and says whether there was one.
static inline bool allow_allocations(void) {
    allocations.armed = false;
    return allocations.refused > 0;
}

#endif
