#include "server/symbols/symbol_file_job.h"

#include <sys/stat.h>

#include "process/debug_search.h"

static void keep_run(Task *task)
{
    SymbolFileJob *job = CONTAINER_OF(task, SymbolFileJob, keeping);
    job->result = symbol_file_keep(job->directory, names_build_id(job->names), job->output_fd);
    if (job->result == -EMLINK)
        error_format(&job->error, 0, "%s has %d files already; remove some", job->directory, SYMBOL_FILES_MAX_ADDED);
    else if (job->result < 0)
        error_format(&job->error, job->result, "its names cannot be kept in %s: %m", job->directory);
    if (job->expected_build)
        index_cache_prune(&(IndexCache){job->directory, retention_cache_bytes(job->config->retention)});
}

static void keep_done(Task *task)
{
    SymbolFileJob *job = CONTAINER_OF(task, SymbolFileJob, keeping);
    fd_close(&job->output_fd);
    job->done(job);
}

static void on_done(void *context, JobResult *result)
{
    SymbolFileJob *job = context;
    job->job = NULL;
    if (result->code < 0)
        job->result = error_set(&job->error, -EIO, "%s", result->message);
    else if (names_open(result->output_fd, &job->names) < 0 || !build_id_is_valid(names_build_id(job->names)))
        job->result = error_set(&job->error, -EIO, "the worker's output is unusable");
    else if (job->expected_build && !string_equal(names_build_id(job->names), job->expected_build))
        job->result = error_set(&job->error, -EIO, "it is of another build");
    if (job->result < 0)
        return job->done(job);
    job->output_fd = TAKE_FD(result->output_fd);
    job->keeping = (Task){.run = keep_run, .done = keep_done};
    pool_submit(job->services->writer, &job->keeping);
}

/* For the part that dwz has moved out. */
static Inquiry *on_ask(void *context, const JobQuestion *question)
{
    const SymbolFileJob *job = context;
    DebugSearch search = {.directories = &job->config->debug_directories, .binary_path = ""};
    return debug_search_inquiry(&search, question);
}

int symbol_file_job_start(SymbolFileJob *job, int fd)
{
    job->input_fd = fd;
    job->output_fd = -1;
    job->result = 0;
    symbol_files_directory(job->config->db, !job->expected_build, job->directory);
    if (mkdir(job->directory, 0700) < 0 && errno != EEXIST)
        return error_set(&job->error, -errno, "cannot create %s: %m", job->directory);
    JobSpec spec = {JOB_SYMBOL_FILE, NULL, fd, job->directory, on_done, on_ask, .context = job};
    return job_start(job->services->jobs, &spec, &job->job) < 0 ? error_memory(&job->error) : 0;
}

bool symbol_file_job_release(SymbolFileJob *job)
{
    if (job->output_fd >= 0)
        return false;
    job_cancel(TAKE(job->job));
    names_unref(TAKE(job->names));
    fd_close(&job->input_fd);
    return true;
}
