#include "server/session/archive.h"

#include <stdio.h>

#include "base/log.h"

typedef struct WriteTask {
    Task task;
    Archive *archive;
    Window *snapshot;
    bool is_final, closes;
    ShortText damaged; /* a segment's name */
    ArchiveCallback callback;
    void *context;
    int result;
    Error error;
} WriteTask;

static void note_failure(Archive *archive, const Error *error, uint64_t samples, bool is_final)
{
    if (!archive->problem.message[0])
        log_error("cannot store samples: %s", error->message);
    archive->problem = *error;
    if (is_final && !archive->first_failure.message[0])
        archive->first_failure = *error;
    archive->dropped_samples += is_final ? samples : 0;
}

static void write_task_run(Task *task)
{
    WriteTask *write_task = CONTAINER_OF(task, WriteTask, task);
    Target *target = write_task->archive->target;
    if (write_task->snapshot)
        write_task->result = target->write(target, write_task->snapshot, write_task->is_final, &write_task->error);
    else if (write_task->closes)
        write_task->result = target->close(target, &write_task->error);
    else if (*write_task->damaged.text)
        target->set_aside(target, write_task->damaged.text);
}

static void write_task_done(Task *task)
{
    AUTO(free) WriteTask *write_task = CONTAINER_OF(task, WriteTask, task);
    AUTO(window_free) Window *snapshot = write_task->snapshot;
    Archive *archive = write_task->archive;
    archive->backlog--;
    if (snapshot && write_task->is_final)
        *archive->spare_points = EXCHANGE(snapshot->points, *archive->spare_points);
    archive->spent_ns += write_task->is_final ? task->cpu_ns : 0;
    if (write_task->result < 0)
        note_failure(archive, &write_task->error, snapshot ? snapshot->samples : 0, write_task->is_final);
    else if (snapshot && archive->problem.message[0]) {
        log_info("storing samples again");
        archive->problem.message[0] = '\0';
    }
    if (snapshot && archive->on_full && (write_task->result == -ENOSPC || write_task->result == -EFBIG))
        archive->on_full(archive->full_context);
    if (write_task->callback)
        write_task->callback(write_task->context);
}

static int submit(Archive *archive, WriteTask wanted)
{
    WriteTask *write_task = malloc(sizeof *write_task);
    if (!write_task)
        return -ENOMEM;
    *write_task = wanted;
    write_task->task = (Task){.run = write_task_run, .done = write_task_done};
    write_task->archive = archive;
    archive->backlog++;
    pool_submit(archive->writer, &write_task->task);
    return 0;
}

void archive_write(Archive *archive, Window *snapshot, bool is_final)
{
    if (archive->backlog < ARCHIVE_MAX_BACKLOG &&
        submit(archive, (WriteTask){.snapshot = snapshot, .is_final = is_final}) == 0)
        return;
    note_failure(archive, &(Error){"the store's disk does not keep up; check it, or move the store"}, snapshot->samples,
                 is_final);
    window_free(snapshot);
}

void archive_set_aside(Archive *archive, const char *name)
{
    WriteTask write_task = {0};
    snprintf(write_task.damaged.text, sizeof write_task.damaged.text, "%s", name);
    if (archive->backlog < ARCHIVE_MAX_BACKLOG / 2)
        submit(archive, write_task);
}

int archive_after(Archive *archive, ArchiveCallback callback, void *context)
{
    return submit(archive, (WriteTask){.callback = callback, .context = context});
}

int archive_close(Archive *archive, ArchiveCallback callback, void *context)
{
    return submit(archive, (WriteTask){.closes = true, .is_final = true, .callback = callback, .context = context});
}
