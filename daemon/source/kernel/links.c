#include "source/kernel/links.h"

#include <bpf/bpf.h>

int links_attach(IntArray *link_fds, const struct bpf_program *program, const char *tracepoint)
{
    SCOPED(fd_close) int fd = bpf_raw_tracepoint_open(tracepoint, bpf_program__fd(program));
    return fd < 0 ? fd : ARRAY_PUSH(link_fds, TAKE_FD(fd));
}

void links_detach(IntArray *link_fds)
{
    while (link_fds->count)
        fd_close(&link_fds->items[--link_fds->count]);
    array_release(link_fds);
}

typedef struct Removal {
    Task task;
    struct bpf_link *link;
} Removal;

static void removal_run(Task *task)
{
    bpf_link__destroy(CONTAINER_OF(task, Removal, task)->link);
}

static void removal_done(Task *task)
{
    free(CONTAINER_OF(task, Removal, task));
}

void link_destroy_later(struct bpf_link *link, Pool *readers)
{
    Removal *removal = link ? malloc(sizeof *removal) : NULL;
    if (!removal) {
        bpf_link__destroy(link);
        return;
    }
    *removal = (Removal){{.run = removal_run, .done = removal_done}, link};
    pool_submit(readers, &removal->task);
}

bool kernel_has_kprobes(void)
{
    return access("/sys/bus/event_source/devices/kprobe", F_OK) == 0;
}
