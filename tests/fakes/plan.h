/*
 * What the fake devices share. They follow the vendors' interfaces and include nothing of profd's, so that a wrong
 * layout cannot agree with itself. A test steers them with the file `plan`, whose lines are a name and a number, and
 * reads what they were asked in the file `log`. Both lie beside the fake's own file. Callers serialise their calls.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define FORMAT(at) __attribute__((format(printf, at, at + 1)))
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* The path of a file beside the fake. It is valid until the next call. */
const char *plan_path(const char *name);

/* Reads the plan again. One with `frozen 1` is read once and has no log, which leaves a call without system calls. */
void plan_refresh(void);
FORMAT(2) int64_t plan_get(int64_t otherwise, const char *name, ...);
FORMAT(1) void plan_log(const char *line, ...);

int64_t plan_now_ns(void);

/* The time in which the GPU has worked: real time, but for where the plan said `idle 1`. */
int64_t plan_worked_ns(void);

static inline uint64_t plan_count(uint64_t per_second, int64_t ns)
{
    return (uint64_t)((unsigned __int128)per_second * (uint64_t)ns / 1000000000);
}

/* Fields go by their offsets, which is how the interfaces are written down. */
static inline uint64_t peek(const void *bytes, size_t offset, size_t width)
{
    uint64_t value = 0;
    memcpy(&value, (const char *)bytes + offset, width);
    return value;
}

static inline void poke(void *bytes, size_t offset, size_t width, uint64_t value)
{
    memcpy((char *)bytes + offset, &value, width);
}
