#include "source/uprobes/site_search.h"

#include "base/io.h"
#include "base/libraries.h"
#include "process/debug_search.h"

static const ProbedFile *probed_file(const SearchedFile *file)
{
    return &file->site_search->setup->options.probing->files.items[file - file->site_search->files.items];
}

/* A source that has nothing to probe cannot start. */
static int check_sources(const SiteSearch *site_search, Error *error)
{
    SourceSet wanted = site_search->setup->options.wanted;
    const bool *has = site_search->plan.has_family;
    ARRAY_EACH(file, &site_search->files)
        for (HitFamily family = 0; family < FAMILY_COUNT; family++)
            if (*file->refusal.message && wanted & SOURCE_BIT(source_of_family(family)) && !has[family])
                return error_set(error, -ENOEXEC, "%s", file->refusal.message);
    if (sources_have(wanted, SOURCE_SPANS) && !has[FAMILY_SPANS])
        return error_set(error, -ENOENT,
                         "source spans: there is nothing to time; give --span FILE:FUNCTION, or name a file that has "
                         "marks of profd.h with --probe FILE");
    if (sources_have(wanted, SOURCE_HEAP) && !has[FAMILY_HEAP])
        return error_set(error, -ENOENT,
                         "source heap: no file with malloc was found; name the allocator's with --probe FILE");
    if (sources_have(wanted, SOURCE_ROS2) && !has[FAMILY_ROS])
        return error_set(error, -ENOENT,
                         "source ros2: no libtracetools.so with the functions of ros2_tracing was found; source ROS's "
                         "setup file as root, or name the library with --probe FILE");
    return 0;
}

static int take_answer(SearchedFile *file, const JobResult *result, Error *error)
{
    SCOPED(buffer_release) Buffer answer = {0};
    const ProbedFile *probed = probed_file(file);
    if (result->code < 0)
        return error_set(error, -ENOEXEC, "cannot probe %.200s: %s", probed->path, result->message);
    if (lseek(result->output_fd, 0, SEEK_SET) < 0 ||
        io_read_all(result->output_fd, job_limits[JOB_SITES].output_bytes, &answer) < 0)
        return error_memory(error);
    return plan_add(&file->site_search->plan, probed, (uint32_t)(file - file->site_search->files.items),
                    (uint64_t)file->status.st_size, &file->probe_specs, cursor_over(answer.bytes, answer.size), error);
}

static void cancel(SiteSearch *site_search)
{
    ARRAY_EACH(file, &site_search->files)
        job_cancel(TAKE(file->job));
}

static void on_done(void *context, JobResult *result)
{
    SearchedFile *file = context;
    SiteSearch *site_search = file->site_search;
    Error error = {""};
    file->job = NULL;
    int r = take_answer(file, result, &error);
    if (r == -ENOEXEC && probed_file(file)->is_guess) {
        file->refusal = error;
        r = 0;
    }
    if (r == 0 && ++site_search->answers < site_search->files.count)
        return;
    cancel(site_search);
    if (r == 0)
        r = check_sources(site_search, &error);
    site_search->done(site_search, r, &error);
}

static Inquiry *on_ask(void *context, const JobQuestion *question)
{
    const SearchedFile *file = context;
    DebugSearch search = {.directories = file->site_search->setup->options.probing->debug_directories,
                          .binary_path = probed_file(file)->path,
                          .owner = file->status.st_uid};
    return debug_search_inquiry(&search, question);
}

static int start_file(SearchedFile *file, Error *error)
{
    const ProbedFile *probed = probed_file(file);
    const SourceSetup *setup = file->site_search->setup;
    if (fstat(probed->fd, &file->status) < 0 || !S_ISREG(file->status.st_mode))
        return error_set(error, -EINVAL, "%.200s is no regular file; name a program or a library", probed->path);
    for (const SearchedFile *other = file->site_search->files.items; other < file; other++)
        if (library_is_same(&other->status, &file->status))
            return error_set(error, -EINVAL, "%.200s is among the files twice; send it once", probed->path);

    int r = probe_specs_list(probed, setup->options.wanted, &file->probe_specs);
    ARRAY_EACH(probe_spec, &file->probe_specs)
        buffer_printf(&file->argument, "%c%s\n", probe_spec->kind, probe_spec->name);
    JobSpec spec = {JOB_SITES,      buffer_text(&file->argument), probed->fd, .done = on_done, .ask = on_ask,
                    .context = file};
    return r < 0 || file->argument.failed || job_start(setup->jobs, &spec, &file->job) < 0 ? error_memory(error) : 0;
}

int site_search_start(SiteSearch *site_search, Error *error)
{
    size_t count = site_search->setup->options.probing->files.count;
    if (!count)
        return check_sources(site_search, error);
    if (ARRAY_EXTEND(&site_search->files, count) < 0)
        return error_memory(error);
    int r = 0;
    for (size_t i = 0; i < count && r == 0; i++) {
        site_search->files.items[i].site_search = site_search;
        r = start_file(&site_search->files.items[i], error);
    }
    return r;
}

void site_search_release(SiteSearch *site_search)
{
    cancel(site_search);
    ARRAY_EACH(file, &site_search->files) {
        array_release(&file->probe_specs);
        buffer_release(&file->argument);
    }
    array_release(&site_search->files);
    plan_release(&site_search->plan);
}
