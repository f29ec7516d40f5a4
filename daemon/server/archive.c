#include "server/archive.h"

#include <stdio.h>

#include "base/log.h"

typedef struct Errand {
    Task task;
    Archive *archive;
    Window *snapshot;
    bool is_final, closes;
    ShortText damaged; /* a segment's name */
    ArchiveCallback callback;
    void *context;
    int result;
    Error error;
} Errand;

static void note_failure(Archive *archive, const Error *error, uint64_t samples, bool is_final)
{
    if (!archive->problem.message[0])
        log_error("cannot store samples: %s", error->message);
    archive->problem = *error;
    if (is_final && !archive->first_failure.message[0])
        archive->first_failure = *error;
    archive->dropped_samples += is_final ? samples : 0;
}

static void errand_run(Task *task)
{
    Errand *errand = CONTAINER_OF(task, Errand, task);
    Target *target = errand->archive->target;
    if (errand->snapshot)
        errand->result = target->write(target, errand->snapshot, errand->is_final, &errand->error);
    else if (errand->closes)
        errand->result = target->close(target, &errand->error);
    else if (*errand->damaged.text)
        target->set_aside(target, errand->damaged.text);
}

static void errand_done(Task *task)
{
    AUTO(free) Errand *errand = CONTAINER_OF(task, Errand, task);
    AUTO(window_free) Window *snapshot = errand->snapshot;
    Archive *archive = errand->archive;
    archive->backlog--;
    if (snapshot && errand->is_final)
        *archive->spare_points = EXCHANGE(snapshot->points, *archive->spare_points);
    archive->spent_ns += errand->is_final ? task->cpu_ns : 0;
    if (errand->result < 0)
        note_failure(archive, &errand->error, snapshot ? snapshot->samples : 0, errand->is_final);
    else if (snapshot && archive->problem.message[0]) {
        log_info("storing samples again");
        archive->problem.message[0] = '\0';
    }
    if (snapshot && archive->on_full && (errand->result == -ENOSPC || errand->result == -EFBIG))
        archive->on_full(archive->full_context);
    if (errand->callback)
        errand->callback(errand->context);
}

static int submit(Archive *archive, Errand wanted)
{
    Errand *errand = malloc(sizeof *errand);
    if (!errand)
        return -ENOMEM;
    *errand = wanted;
    errand->task = (Task){.run = errand_run, .done = errand_done};
    errand->archive = archive;
    archive->backlog++;
    pool_submit(archive->writer, &errand->task);
    return 0;
}

void archive_write(Archive *archive, Window *snapshot, bool is_final)
{
    if (archive->backlog < ARCHIVE_MAX_BACKLOG &&
        submit(archive, (Errand){.snapshot = snapshot, .is_final = is_final}) == 0)
        return;
    note_failure(archive, &(Error){"the store's disk does not keep up; check it, or move the store"}, snapshot->samples,
                 is_final);
    window_free(snapshot);
}

void archive_set_aside(Archive *archive, const char *name)
{
    Errand errand = {0};
    snprintf(errand.damaged.text, sizeof errand.damaged.text, "%s", name);
    if (archive->backlog < ARCHIVE_MAX_BACKLOG / 2)
        submit(archive, errand);
}

int archive_after(Archive *archive, ArchiveCallback callback, void *context)
{
    return submit(archive, (Errand){.callback = callback, .context = context});
}

int archive_close(Archive *archive, ArchiveCallback callback, void *context)
{
    return submit(archive, (Errand){.closes = true, .is_final = true, .callback = callback, .context = context});
}
