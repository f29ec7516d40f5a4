#include "decode/perf_record.h"

#include <linux/perf_event.h>
#include <sys/sysmacros.h>

static uint32_t next_u32(Cursor *cursor)
{
    return (uint32_t)cursor_fixed(cursor, 4);
}

static bool decode_map(Cursor *body, uint64_t time_ns, Buffer *out)
{
    MapEvent map = {.header = {.kind = EVENT_MAP, .time_ns = time_ns}, .pid = next_u32(body)};
    next_u32(body);
    map.start = cursor_fixed(body, 8);
    map.end = map.start + cursor_fixed(body, 8);
    map.offset = cursor_fixed(body, 8);
    uint32_t major = next_u32(body);
    map.inode.device = makedev(major, next_u32(body));
    map.inode.inode = cursor_fixed(body, 8);
    map.inode.generation = cursor_fixed(body, 8);
    cursor_take(body, 8); /* protection and flags */

    const uint8_t *path_end = cursor_has_more(body) ? memchr(body->at, 0, (size_t)(body->end - body->at)) : NULL;
    if (!path_end || map.start >= map.end)
        return false;
    event_append(out, &map, sizeof map, body->at, (size_t)(path_end - body->at) + 1);
    return true;
}

static bool decode_task(Cursor *body, EventKind kind, uint64_t time_ns, Buffer *out)
{
    TaskEvent task = {.header = {.kind = kind, .time_ns = time_ns}, .pid = next_u32(body)};
    if (kind != EVENT_EXEC)
        task.parent_pid = next_u32(body);
    task.tid = next_u32(body);
    if (!body->failed)
        event_append(out, &task, sizeof task, NULL, 0);
    return !body->failed;
}

void perf_record_decode(const void *record, size_t size, Buffer *out)
{
    Cursor cursor = cursor_over(record, size);
    uint32_t type = next_u32(&cursor);
    uint64_t misc = cursor_fixed(&cursor, 2);
    cursor_take(&cursor, 2);
    Cursor body = cursor_take(&cursor, size - 16);
    uint64_t time_ns = cursor_fixed(&cursor, 8);

    bool is_sound = !cursor.failed && type != PERF_RECORD_LOST;
    if (is_sound && type == PERF_RECORD_MMAP2)
        is_sound = decode_map(&body, time_ns, out);
    else if (is_sound && (type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT))
        is_sound = decode_task(&body, type == PERF_RECORD_FORK ? EVENT_FORK : EVENT_EXIT, time_ns, out);
    else if (is_sound && type == PERF_RECORD_COMM && misc & PERF_RECORD_MISC_COMM_EXEC)
        is_sound = decode_task(&body, EVENT_EXEC, time_ns, out);

    if (!is_sound)
        event_append(out, &(Event){.kind = EVENT_RESET, .time_ns = time_ns}, sizeof(Event), NULL, 0);
}
