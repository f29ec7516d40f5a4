/* Targets for foreign files and for folders of traces. */
#include <fcntl.h>

#include "base/io.h"
#include "import/ctf/ctf.h"
#include "import/run.h"
#include "model/window/dump.h"
#include "tests/fuzz/rig.h"
#include "tests/fuzz/targets.h"

#define MOST_STREAMS 4

/* Only fixtures, whatever path an input names. */
static size_t open_fixture(const char *path, const char *build_id, IntArray *fds)
{
    touch_text(build_id);
    static const char *const known[] = {"*", "/bin/program", "/proc/kallsyms", "/proc/modules",
                                        "/proc/sys/kernel/osrelease"};
    size_t row = 0;
    while (row < COUNT_OF(known) && !string_equal(path, known[row]))
        row++;
    if (row == COUNT_OF(known))
        return 0;
    const char *name = row ? path_base(path) : "firmware";
    int fd = open(fixture_path(name).text, O_RDONLY | O_CLOEXEC);
    REQUIRE(fd >= 0 && ARRAY_PUSH(fds, fd) == 0);
    return 1;
}

static void keep_output(const char *target, int fd)
{
    SCOPED(buffer_release) Buffer bytes = {0};
    REQUIRE(lseek(fd, 0, SEEK_SET) == 0 && io_read_all(fd, GIB, &bytes) == 0 && lseek(fd, 0, SEEK_SET) == 0);
    keep_as_seed(target, bytes_in(&bytes));
}

/* The variant is the format. The daemon may still refuse a window, for times or sizes that are out of range. */
bool fuzz_import(Cursor input, const char *format)
{
    SCOPED(fd_close) int input_fd = file_of(input), output_fd = file_of(cursor_over("", 0));
    if (import_run(format, input_fd, &(CodeFileOpener){open_fixture}, output_fd, &(Error){""}) < 0)
        return false;
    keep_output("dump", output_fd);

    SCOPED(dump_release) Dump dump = {0};
    REQUIRE(dump_open(output_fd, &dump) == 0);
    int r;
    for (Window *window; (r = dump_next(&dump, &window)) > 0;)
        window_free(window);
    return r == 0;
}

/* A opener's calls take no context. */
static struct {
    Cursor metadata, streams[MOST_STREAMS];
    size_t stream_count;
    bool is_listed;
} folder;

static int list_files(void)
{
    SCOPED(buffer_release) Buffer paths = {0};
    buffer_append(&paths, "metadata", sizeof "metadata");
    for (size_t i = 0; i < folder.stream_count; i++)
        buffer_printf(&paths, "%zu%c", i, 0);
    return EXCHANGE(folder.is_listed, true) ? -ENOENT : file_of(bytes_in(&paths));
}

static int open_file(const char *path)
{
    return file_of(string_equal(path, "metadata") ? folder.metadata : folder.streams[*path - '0']);
}

static void report(UNUSED unsigned percent, UNUSED uint64_t events)
{
}

/* The first part is the metadata, and the others are streams. Babeltrace is not loaded, and so reads nothing. */
bool fuzz_ctf(Cursor input, UNUSED const char *variant)
{
    bool follows = size_of(input) % 4 == 0;
    folder.is_listed = false;
    folder.metadata = take_part(&input);
    for (folder.stream_count = 0; cursor_has_more(&input) && folder.stream_count < MOST_STREAMS;)
        folder.streams[folder.stream_count++] = take_part(&input);
    SCOPED(fd_close) int output_fd = file_of(cursor_over("", 0));
    if (ctf_import(&(CtfOptions){&(TraceOpener){list_files, open_file, report}, output_fd, .follows = follows},
                   &(Error){""}) < 0)
        return false;
    if (!follows)
        keep_output("dump-stream", output_fd);

    SCOPED(dump_release) Dump dump = {0};
    lseek(output_fd, 0, SEEK_SET);
    for (Window *window = NULL; !dump.has_ended && dump_receive(&dump, output_fd, &window) >= 0;)
        window_free(TAKE(window));
    return dump.has_ended;
}
