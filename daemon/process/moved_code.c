#include "process/moved_code.h"

#include <sys/uio.h>

#include "base/array.h"
#include "decode/proc_maps.h"
#include "process/process_files.h"

/* A process can lay out its memory so that much of it is suspect, and each check opens a file. */
#define MAX_CHECKS 16

/* How many mappings may lie between moved code and the rest of its file. */
#define MAX_DISTANCE 8

#define COMPARED_BYTES 4096
#define NO_OFFSET UINT64_MAX

typedef struct MapsLine {
    uint64_t start, end, offset;
    InodeKey inode;
    const char *path;
    bool is_executable;
} MapsLine;

typedef ARRAY(MapsLine) MapsLines;

static int parse_lines(const Buffer *maps, MapsLines *lines)
{
    const char *end = buffer_text(maps) + maps->size;
    for (const char *text = buffer_text(maps); text < end; text += strlen(text) + 1) {
        MapEvent map;
        const char *path;
        bool is_executable;
        if (proc_maps_parse_line(text, &map, &path, &is_executable) &&
            ARRAY_PUSH(lines, (MapsLine){map.start, map.end, map.offset, map.inode, path, is_executable}) < 0)
            return -ENOMEM;
    }
    return 0;
}

static bool is_same_file(const MapsLine *a, const MapsLine *b)
{
    return a->inode.inode == b->inode.inode && a->inode.device == b->inode.device;
}

/* The nearest mapping of another file in a direction, which is 1 or -1; or NULL. */
static const MapsLine *neighbour_of(const MapsLines *lines, size_t index, int direction)
{
    size_t at = index;
    for (int distance = 0; distance < MAX_DISTANCE; distance++) {
        at += (size_t)direction;
        if (at >= lines->count)
            return NULL;
        if (lines->items[at].inode.inode && !is_same_file(&lines->items[at], &lines->items[index]))
            return &lines->items[at];
    }
    return NULL;
}

/* Bytes that are all alike would be found anywhere. */
static bool read_first_bytes(uint32_t task, const MapsLine *line, uint8_t bytes[COMPARED_BYTES])
{
    struct iovec here = {bytes, COMPARED_BYTES};
    struct iovec there = {(void *)(uintptr_t)line->start, COMPARED_BYTES};
    return process_vm_readv((pid_t)task, &here, 1, &there, 1, 0) == COMPARED_BYTES &&
           memcmp(bytes, bytes + 1, COMPARED_BYTES - 1) != 0;
}

static bool file_has(int fd, uint64_t offset, const uint8_t bytes[COMPARED_BYTES])
{
    uint8_t found[COMPARED_BYTES];
    return pread(fd, found, sizeof found, (off_t)offset) == sizeof found && memcmp(found, bytes, sizeof found) == 0;
}

/* Where in the file of `above` the bytes of `suspect` are from, or NO_OFFSET. `below` may be NULL. */
static uint64_t find_offset(uint32_t task, const MapsLine *below, const MapsLine *suspect, const MapsLine *above)
{
    uint8_t bytes[COMPARED_BYTES];
    if (!read_first_bytes(task, suspect, bytes))
        return NO_OFFSET;
    SCOPED(fd_close) int fd = locate_mapped(task, above->start, above->end, &above->inode, &(struct stat){0});
    if (fd < 0)
        return NO_OFFSET;
    if (!below || !is_same_file(below, above))
        return file_has(fd, 0, bytes) ? 0 : NO_OFFSET;

    /* GNU ld keeps offsets in step with addresses. lld packs the segments, so that two may share a page of the file. */
    uint64_t after_below = below->offset + (below->end - below->start);
    const uint64_t guesses[] = {below->offset + (suspect->start - below->start), after_below,
                                after_below - (uint64_t)getpagesize()};
    for (size_t i = 0; i < COUNT_OF(guesses); i++)
        if (file_has(fd, guesses[i], bytes))
            return guesses[i];
    return NO_OFFSET;
}

void moved_code_find(const Buffer *maps, uint32_t pid, uint32_t task, uint64_t time_ns, Buffer *out)
{
    SCOPED(array_release) MapsLines lines = {0};
    if (parse_lines(maps, &lines) < 0)
        return;
    for (size_t i = 0, checks = 0; i < lines.count && checks < MAX_CHECKS; i++) {
        const MapsLine *suspect = &lines.items[i];
        if (!suspect->is_executable || !mapping_is_anonymous(&suspect->inode, suspect->path))
            continue;
        /* A file's data follow its code. What lies below the start of a file is no part of it. */
        const MapsLine *above = neighbour_of(&lines, i, 1);
        if (!above || !above->offset)
            continue;
        checks++;
        uint64_t offset = find_offset(task, neighbour_of(&lines, i, -1), suspect, above);
        if (offset == NO_OFFSET)
            continue;
        MapEvent map = {.header = {.kind = EVENT_MAP, .time_ns = time_ns},
                        .pid = pid,
                        .start = suspect->start,
                        .end = suspect->end,
                        .offset = offset,
                        .inode = above->inode};
        event_append(out, &map, sizeof map, above->path, strlen(above->path) + 1);
    }
}
