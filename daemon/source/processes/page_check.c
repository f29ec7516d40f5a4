#include "source/processes/page_check.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "decode/process_event.h"

/* See Documentation/admin-guide/mm/pagemap.rst. */
#define PAGEMAP_EXCLUSIVE (1ull << 56)
#define PAGEMAP_OF_FILE (1ull << 61)
#define PAGEMAP_SWAPPED (1ull << 62)
#define PAGEMAP_PRESENT (1ull << 63)

struct PageCheck {
    Task task;
    Buffer events;
    _Atomic bool is_cancelled;
    PageCheckDone done;
    void *context;
};

static PageFinding finding_of(uint64_t entry)
{
    if (entry & PAGEMAP_OF_FILE)
        return PAGE_ABSENT;
    if (entry & PAGEMAP_PRESENT)
        return entry & PAGEMAP_EXCLUSIVE ? PAGE_OWN : PAGE_SHARED;
    return entry & PAGEMAP_SWAPPED ? PAGE_SWAPPED : PAGE_ABSENT;
}

/* False once the process has let go of its memory, which says nothing of what it held until then. */
static bool check_process(PagesEvent *event)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%" PRIu32 "/pagemap", event->pid);
    SCOPED(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE), entry;
    for (uint32_t i = 0; i < event->count; i++) {
        if (pread(fd, &entry, sizeof entry, (off_t)(event->pages[i] / page_bytes * sizeof entry)) != sizeof entry)
            return false;
        event->pages[i] |= finding_of(entry);
    }
    return true;
}

static void check_run(Task *task)
{
    PageCheck *check = CONTAINER_OF(task, PageCheck, task);
    SCOPED(buffer_release) Buffer asked = EXCHANGE(check->events, (Buffer){0});
    for (size_t at = 0; at < asked.size && !check->is_cancelled;) {
        PagesEvent *event = (void *)(asked.bytes + at);
        event->began_ns = event->header.time_ns = clock_monotonic_ns();
        if (check_process(event))
            buffer_append(&check->events, event, event->header.size);
        at += event->header.size;
    }
}

static void check_done(Task *task)
{
    AUTO(free) PageCheck *check = CONTAINER_OF(task, PageCheck, task);
    if (!check->is_cancelled)
        check->done(check->context, &check->events, task->cpu_ns);
    buffer_release(&check->events);
}

PageCheck *page_check_start(Pool *readers, Buffer *events, PageCheckDone done, void *context)
{
    PageCheck *check = malloc(sizeof *check);
    if (!check)
        return NULL;
    *check = (PageCheck){{.run = check_run, .done = check_done}, EXCHANGE(*events, (Buffer){0}), false, done, context};
    pool_submit(readers, &check->task);
    return check;
}

void page_check_cancel(PageCheck *check)
{
    if (check)
        check->is_cancelled = true;
}
