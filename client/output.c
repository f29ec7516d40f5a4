#include "client/output.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/io.h"

static int failed(const Output *output, int code, Error *error)
{
    return error_set(error, -EIO, "cannot write %s: %s", output->path ?: "to standard output", strerror(-code));
}

static int open_temporary(Output *output, const struct stat *existing)
{
    mode_t mask = umask(0);
    umask(mask);
    AUTO(free) char *name = NULL;
    output->final = existing ? realpath(output->path, NULL) : strdup(output->path);
    if (!output->final || asprintf(&name, "%s.XXXXXX", output->final) < 0 ||
        (output->fd = mkostemp(name, O_CLOEXEC)) < 0)
        return -errno;
    output->temporary = TAKE(name);
    if (existing && geteuid() == 0 && fchown(output->fd, existing->st_uid, existing->st_gid) < 0)
        return -errno;
    return fchmod(output->fd, existing ? existing->st_mode & 0777 : 0666 & ~mask) < 0 ? -errno : 0;
}

int output_open(const char *path, Output *ret, Error *error)
{
    if (!path || string_equal(path, "-")) {
        *ret = (Output){.fd = STDOUT_FILENO};
        return 0;
    }
    SCOPED(output_close) Output output = {.fd = -1, .path = path};
    struct stat status;
    bool exists = stat(path, &status) == 0,
         is_special = exists && (!S_ISREG(status.st_mode) || string_after(path, "/dev/std"));
    int r = is_special ? 0 : open_temporary(&output, exists ? &status : NULL);
    if (is_special && (output.fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC)) < 0)
        r = -errno;
    if (r < 0)
        return failed(&output, r, error);
    *ret = EXCHANGE(output, (Output){.fd = -1});
    return 0;
}

int output_write(Output *output, const void *bytes, size_t size, Error *error)
{
    int r = io_write_all(output->fd, bytes, size);
    return r < 0 ? failed(output, r, error) : 0;
}

int output_commit(Output *output, Error *error)
{
    if (output->temporary && (close(TAKE_FD(output->fd)) < 0 || rename(output->temporary, output->final) < 0))
        return failed(output, -errno, error);
    free(TAKE(output->temporary));
    return 0;
}

void output_close(Output *output)
{
    if (output->path)
        fd_close(&output->fd);
    if (output->temporary)
        unlink(output->temporary);
    free(TAKE(output->temporary));
    free(TAKE(output->final));
}

const char *output_format_of(const char *path)
{
    static const struct {
        const char *ending, *format;
    } endings[] = {
        {".speedscope.json", "speedscope"},
        {".speedscope", "speedscope"},
        {".edges.csv", "edges"},
        {".edges", "edges"},
        {".svg", "svg"},
        {".prom", "prometheus"},
        {".html", "html"},
        {".htm", "html"},
        {".json", "json"},
        {".csv", "csv"},
        {".folded", "folded"},
        {".collapsed", "folded"},
        {".pprof", "pprof"},
        {".pprof.gz", "pprof"},
        {".pb.gz", "pprof"},
        {".pb", "pprof"},
        {".prof", "pprof"},
        {".callgrind", "callgrind"},
        {".tree", "tree"},
        {".top", "top"},
        {".txt", ""},
    };
    /* KCachegrind offers only files of such a name. */
    if (string_after(path_base(path), "callgrind.out"))
        return "callgrind";
    size_t length = strlen(path);
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        size_t tail = strlen(endings[i].ending);
        if (length >= tail && strcasecmp(path + length - tail, endings[i].ending) == 0)
            return endings[i].format;
    }
    return strchr(path_base(path), '.') ? NULL : "";
}
