#include "model/process_log.h"

#include "model/tracks/track.h"

#define MOST_ROWS_APART 256

void process_row_merge(ProcessRow *row, const ProcessRow *other)
{
    if (!row->count) {
        *row = *other;
        return;
    }
    if (other->end_ns >= row->end_ns)
        row->pid = other->pid;
    row->count += other->count;
    row->start_ns = MINIMUM(row->start_ns, other->start_ns);
    row->end_ns = MAXIMUM(row->end_ns, other->end_ns);
    row->cpu_ns += other->cpu_ns;
    row->peak_bytes = MAXIMUM(row->peak_bytes, other->peak_bytes);
}

bool exit_is_failure(const char *exit)
{
    static const char *const harmless[] = {"", "0", EXIT_EXEC, EXIT_UNKNOWN, "SIGTERM", "SIGINT", "SIGHUP", "SIGPIPE"};
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (string_equal(exit, harmless[i]))
            return false;
    return true;
}

bool exit_is_fault(const char *exit)
{
    static const char *const faults[] = {"SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL", "SIGFPE", "SIGTRAP", "SIGSYS"};
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        if (string_equal(exit, faults[i]))
            return true;
    return false;
}

void process_log_release(ProcessLog *log)
{
    array_release(&log->rows);
    interner_release(&log->keys);
    array_release(&log->runs);
}

int process_log_add(ProcessLog *log, const ProcessRow *row)
{
    uint32_t key[] = {row->key, row->kind}, id;
    if (interner_add(&log->keys, key, sizeof key, &id) < 0 || ARRAY_EXTEND(&log->runs, id + 1) < 0)
        return -ENOMEM;
    RowRun *run = &log->runs.items[id];
    if (run->count >= (row->kind == PROCESS_ROW_WHOLE ? 1 : MOST_ROWS_APART)) {
        process_row_merge(&log->rows.items[run->last], row);
        return 0;
    }
    if (ARRAY_PUSH(&log->rows, *row) < 0)
        return -ENOMEM;
    *run = (RowRun){run->count + 1, (uint32_t)log->rows.count - 1};
    return 0;
}

void process_row_write(const ProcessRow *row, int64_t base_ns, Buffer *out)
{
    buffer_varint(out, row->count << 2 | row->kind);
    buffer_varint(out, zigzag_encode(row->start_ns - base_ns));
    buffer_varint(out, (uint64_t)(row->end_ns - row->start_ns));
    buffer_varint(out, row->pid);
    buffer_varint(out, row->cpu_ns);
    buffer_varint(out, row->peak_bytes / KIB);
}

bool process_row_read(Cursor *bytes, int64_t base_ns, ProcessRow *ret)
{
    if (!cursor_has_more(bytes))
        return false;
    uint64_t head = cursor_varint(bytes);
    *ret = (ProcessRow){.kind = head & 3, .count = head >> 2};
    bytes->failed |= __builtin_add_overflow(base_ns, zigzag_decode(cursor_varint(bytes)), &ret->start_ns);
    bytes->failed |= __builtin_add_overflow(ret->start_ns, cursor_varint(bytes), &ret->end_ns);
    ret->pid = (uint32_t)cursor_varint(bytes);
    ret->cpu_ns = cursor_varint(bytes);
    uint64_t peak_kib = cursor_varint(bytes);
    ret->peak_bytes = peak_kib * KIB;
    bytes->failed |= ret->kind >= PROCESS_ROW_KIND_COUNT || !ret->count || ret->start_ns < 0 ||
                     (ret->count | ret->cpu_ns) >= TRACK_MAX_NUMBER || peak_kib >= TRACK_MAX_NUMBER / KIB;
    return !bytes->failed;
}
