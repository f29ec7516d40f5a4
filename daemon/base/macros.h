/* Cleanup by scope, and the few macros that every layer uses. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* AUTO(f) calls f(pointer) at the end of the scope; DEFINE_AUTO makes f usable there. */
#define AUTO(function) __attribute__((cleanup(function##_at_exit)))
#define DEFINE_AUTO(Type, function)                                                                                    \
    static inline void function##_at_exit(Type **pointer)                                                              \
    {                                                                                                                  \
        if (*pointer)                                                                                                  \
            function(*pointer);                                                                                        \
    }                                                                                                                  \
    struct needs_a_semicolon

/* SCOPED(f) calls f(&value): for descriptors and for structs held by value. */
#define SCOPED(function) __attribute__((cleanup(function)))

/* Hands a pointer or a descriptor over, so that its scope no longer releases it. */
#define TAKE(pointer) EXCHANGE(pointer, NULL)
#define TAKE_FD(fd) EXCHANGE(fd, -1)
#define EXCHANGE(place, value)                                                                                         \
    ({                                                                                                                 \
        __typeof__(place) exchanged_ = (place);                                                                        \
        (place) = (value);                                                                                             \
        exchanged_;                                                                                                    \
    })

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, Type, member) ((Type *)(void *)((char *)(pointer)-offsetof(Type, member)))
#define MINIMUM(a, b) ((a) < (b) ? (a) : (b))
#define MAXIMUM(a, b) ((a) > (b) ? (a) : (b))
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
#define ALIGN_UP(value, unit) (((value) + (unit)-1) / (unit) * (unit))
#define PRINTF(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define UNUSED __attribute__((unused))

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)

static inline void free_at_exit(void *pointer)
{
    free(*(void **)pointer);
}

/* Closes *fd unless it is negative, and leaves errno alone. */
static inline void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline bool string_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* What follows `prefix` in `text`, or NULL. */
static inline const char *string_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static inline bool string_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && string_equal(text + length - tail, suffix);
}

static inline const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
