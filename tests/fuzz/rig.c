#include "tests/fuzz/rig.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/io.h"

#define SEPARATOR "\n--8<--\n"

/* The linker puts it in place of the real one. */
int64_t __wrap_clock_wall_ns(void);
int64_t __wrap_clock_wall_ns(void)
{
    return FUZZ_NOW_NS;
}

static Path path_in(const char *variable, const char *name)
{
    Path path;
    const char *folder = getenv(variable);
    REQUIRE(folder);
    snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

Path fixture_path(const char *name)
{
    return path_in("FUZZ_FIXTURES", name);
}

Path scratch_path(const char *name)
{
    return path_in("FUZZ_SCRATCH", name);
}

char *text_of(Cursor bytes)
{
    char *text = calloc(size_of(bytes) + 1, 1);
    REQUIRE(text);
    return size_of(bytes) ? memcpy(text, bytes.at, size_of(bytes)) : text;
}

int file_of(Cursor bytes)
{
    const struct timespec date = {.tv_sec = FUZZ_NOW_NS / NS_PER_S};
    int fd = io_memory_file(bytes.at, size_of(bytes));
    REQUIRE(fd >= 0 && futimens(fd, (struct timespec[]){date, date}) == 0);
    return fd;
}

void write_file(const char *path, Cursor bytes)
{
    SCOPED(fd_close) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    REQUIRE(fd >= 0 && io_write_all(fd, bytes.at, size_of(bytes)) == 0);
}

Cursor take_part(Cursor *input)
{
    const uint8_t *end = memmem(input->at, size_of(*input), SEPARATOR, strlen(SEPARATOR));
    Cursor part = cursor_take(input, end ? (size_t)(end - input->at) : size_of(*input));
    cursor_take(input, end ? strlen(SEPARATOR) : 0);
    return part;
}

void touch_text(const char *text)
{
    volatile size_t length = strlen(text);
    (void)length;
}

void keep_as_seed(const char *target, Cursor bytes)
{
    if (!getenv("FUZZ_SEEDS"))
        return;
    char name[128];
    snprintf(name, sizeof name, "%s/%016" PRIx64, target, hash_stable(bytes.at, size_of(bytes), 0));
    write_file(path_in("FUZZ_SEEDS", name).text, bytes);
}
