#include <stdio.h>

#include "base/disk.h"
#include "base/io.h"
#include "binary/names_writer.h"
#include "binary/runtimes/jit_file.h"
#include "binary/sites_writer.h"
#include "binary/table_writer.h"
#include "worker/work.h"

#define KALLSYMS_MAX_BYTES (128 * MIB)

static void ask_daemon(UNUSED DebugFinder *finder, const char *build_id, const char *name, IntArray *fds)
{
    JobQuestion question = {0};
    char answer;
    snprintf(question.build_id, sizeof question.build_id, "%s", build_id);
    snprintf(question.name, sizeof question.name, "%s", name);
    if (io_send(JOB_QUESTION_FD, &question, sizeof question, NULL) > 0)
        io_receive(JOB_QUESTION_FD, &answer, 1, fds);
}

static int write_result(const Buffer *result, Error *error)
{
    int r = disk_write_all(STDOUT_FILENO, result->bytes, result->size);
    return r < 0 ? error_set(error, r == -EFBIG ? r : -ENOSPC, "the result cannot be written: %s", strerror(-r)) : 0;
}

int work_binary(JobKind kind, Error *error)
{
    AUTO(elf_file_free) ElfFile *binary = NULL;
    SCOPED(buffer_release) Buffer result = {0};
    DebugFinder finder = {ask_daemon};
    int r = elf_file_open(STDIN_FILENO, &binary, error);
    if (r == 0 && kind == JOB_TABLE)
        r = table_write(binary, &finder, &result, error);
    else if (r == 0)
        r = names_write(binary, &finder, kind == JOB_LINES ? NAMES_LINES : NAMES_SYMBOLS, NULL, &result, error);
    if (r < 0)
        return r;
    /* libelf and libdw tell a lack of memory from damage only in their words. */
    if (strstr(binary->damage.message, "out of memory"))
        return error_memory(error);
    *error = binary->damage;
    return write_result(&result, error);
}

int work_sites(const char *probe_specs, Error *error)
{
    AUTO(elf_file_free) ElfFile *binary = NULL;
    SCOPED(buffer_release) Buffer result = {0};
    return elf_file_open(STDIN_FILENO, &binary, error)
               ?: sites_write(binary, &(DebugFinder){ask_daemon}, probe_specs, &result, error)
               ?: write_result(&result, error);
}

int work_symbol_file(Error *error)
{
    AUTO(elf_file_free) ElfFile *file = NULL;
    SCOPED(buffer_release) Buffer result = {0};
    return elf_file_open_any(STDIN_FILENO, &file, error)
               ?: debug_file_stand_alone(file, error)
               ?: names_write(file, &(DebugFinder){ask_daemon}, NAMES_LINES, NULL, &result, error)
               ?: (file->damage.message[0] ? error_set(error, -EBADMSG, "%s", file->damage.message) : 0)
               ?: write_result(&result, error);
}

int work_jit(const char *argument, Error *error)
{
    SCOPED(buffer_release) Buffer result = {0};
    char *rest;
    JitPosition from = {.offset = strtoull(argument, &rest, 16)};
    from.mark = strtoull(rest, &rest, 16);
    int r = jit_file_read(STDIN_FILENO, from, strtoull(rest, NULL, 16), &result);
    return r < 0 ? error_set(error, r, "the file is unreadable: %s", strerror(-r)) : write_result(&result, error);
}

int work_kernel(JobKind kind, Error *error)
{
    SCOPED(buffer_release) Buffer text = {0}, result = {0};
    /* A job that met a full disk runs again with the same descriptor. */
    lseek(STDIN_FILENO, 0, SEEK_SET);
    int r = io_read_all(STDIN_FILENO, KALLSYMS_MAX_BYTES, &text);
    if (r < 0)
        return error_set(error, r, "/proc/kallsyms is unreadable: %m");
    r = names_write_kernel((char *)text.bytes, kind == JOB_KERNEL_LOADED, "", &result, error);
    return r < 0 ? r : write_result(&result, error);
}
