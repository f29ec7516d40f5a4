#include "server/requests/store_job.h"

#include "base/io.h"
#include "base/proto.h"
#include "job.pb-c.h"

#define MAX_OUTPUT_BYTES MIB

static int take_findings(int fd, Findings *findings, Error *error)
{
    SCOPED(buffer_release) Buffer bytes = {0};
    int r = lseek(fd, 0, SEEK_SET) < 0 ? -errno : io_read_all(fd, MAX_OUTPUT_BYTES, &bytes);
    AUTO(proto_free)
    Profd__StoreFindings *found = r < 0 ? NULL : profd__store_findings__unpack(NULL, bytes.size, bytes.bytes);
    if (!found)
        return error_set(error, -EIO, "the worker's findings are unusable; restart profd after an upgrade");
    for (size_t i = 0; i < found->n_findings; i++) {
        const Profd__StoreFindings__Finding *finding = found->findings[i];
        if (finding->check < CHECK_COUNT && finding->verdict < VERDICT_COUNT)
            findings_add(findings, finding->check, finding->verdict, "%s", finding->text);
    }
    return 0;
}

static void on_done(void *context, JobResult *result)
{
    StoreJob *job = context;
    Error error;
    job->job = NULL;
    fd_close(&job->input_fd);
    int r = 0;
    if (result->code < 0)
        r = error_set(&error, -EIO, "%s", result->message);
    else if (job->findings)
        r = take_findings(result->output_fd, job->findings, &error);
    job->done(job, r, &error);
}

int store_job_start(StoreJob *job, Jobs *jobs, const char *store, Error *error)
{
    Profd__QueryJob wanted = PROFD__QUERY_JOB__INIT;
    wanted.checks_formats = job->depth == STORE_FORMATS;
    wanted.checks_contents = job->depth == STORE_CONTENTS;
    SCOPED(buffer_release) Buffer input = {0};
    proto_append(&input, &wanted.base);
    job->input_fd = input.failed ? -ENOMEM : io_memory_file(input.bytes, input.size);
    JobSpec spec = {.kind = JOB_QUERY, .argument = store, .input_fd = job->input_fd, .done = on_done, .context = job};
    if (job->input_fd >= 0 && job_start(jobs, &spec, &job->job) == 0)
        return 0;
    fd_close(&job->input_fd);
    return error_set(error, -EBUSY, "profd is out of memory or descriptors; try again shortly");
}

void store_job_cancel(StoreJob *job)
{
    if (job->job)
        fd_close(&job->input_fd);
    job_cancel(TAKE(job->job));
}
