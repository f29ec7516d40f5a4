#include "source/uprobes/survey.h"

#include "base/io.h"
#include "base/libraries.h"
#include "process/debug_search.h"

static const ProbedFile *probed_file(const SurveyedFile *file)
{
    return &file->survey->setup->options.probing->files.items[file - file->survey->files.items];
}

/* A source that has nothing to probe cannot start. */
static int check_sources(const Survey *survey, Error *error)
{
    SourceSet wanted = survey->setup->options.wanted;
    const bool *has = survey->plan.has_family;
    ARRAY_EACH(file, &survey->files)
        for (HitFamily family = 0; family < FAMILY_COUNT; family++)
            if (*file->refusal.message && wanted & SOURCE_BIT(source_of_family(family)) && !has[family])
                return error_set(error, -ENOEXEC, "%s", file->refusal.message);
    if (wanted & SOURCE_BIT(SOURCE_SPANS) && !has[FAMILY_SPANS])
        return error_set(error, -ENOENT,
                         "source spans: there is nothing to time; give --span FILE:FUNCTION, or name a file that has "
                         "marks of profd.h with --probe FILE");
    if (wanted & SOURCE_BIT(SOURCE_HEAP) && !has[FAMILY_HEAP])
        return error_set(error, -ENOENT,
                         "source heap: no file with malloc was found; name the allocator's with --probe FILE");
    if (wanted & SOURCE_BIT(SOURCE_ROS2) && !has[FAMILY_ROS])
        return error_set(error, -ENOENT,
                         "source ros2: no libtracetools.so with the functions of ros2_tracing was found; source ROS's "
                         "setup file as root, or name the library with --probe FILE");
    return 0;
}

static int take_answer(SurveyedFile *file, const JobResult *result, Error *error)
{
    SCOPED(buffer_release) Buffer answer = {0};
    const ProbedFile *probed = probed_file(file);
    if (result->code < 0)
        return error_set(error, -ENOEXEC, "cannot probe %.200s: %s", probed->path, result->message);
    if (lseek(result->output_fd, 0, SEEK_SET) < 0 ||
        io_read_all(result->output_fd, job_limits[JOB_SITES].output_bytes, &answer) < 0)
        return error_memory(error);
    return plan_add(&file->survey->plan, probed, (uint32_t)(file - file->survey->files.items),
                    (uint64_t)file->status.st_size, &file->wishes, cursor_over(answer.bytes, answer.size), error);
}

static void cancel(Survey *survey)
{
    ARRAY_EACH(file, &survey->files)
        job_cancel(TAKE(file->job));
}

static void on_done(void *context, JobResult *result)
{
    SurveyedFile *file = context;
    Survey *survey = file->survey;
    Error error = {""};
    file->job = NULL;
    int r = take_answer(file, result, &error);
    if (r == -ENOEXEC && probed_file(file)->is_guess) {
        file->refusal = error;
        r = 0;
    }
    if (r == 0 && ++survey->answers < survey->files.count)
        return;
    cancel(survey);
    survey->done(survey, r ?: check_sources(survey, &error), &error);
}

static Inquiry *on_ask(void *context, const JobQuestion *question)
{
    const SurveyedFile *file = context;
    DebugSearch search = {.directories = file->survey->setup->options.probing->debug_directories,
                          .binary_path = probed_file(file)->path,
                          .owner = file->status.st_uid};
    return debug_search_inquiry(&search, question);
}

static int start_file(SurveyedFile *file, Error *error)
{
    const ProbedFile *probed = probed_file(file);
    const SourceSetup *setup = file->survey->setup;
    if (fstat(probed->fd, &file->status) < 0 || !S_ISREG(file->status.st_mode))
        return error_set(error, -EINVAL, "%.200s is no regular file; name a program or a library", probed->path);
    for (const SurveyedFile *other = file->survey->files.items; other < file; other++)
        if (library_is_same(&other->status, &file->status))
            return error_set(error, -EINVAL, "%.200s is among the files twice; send it once", probed->path);

    int r = wishes_list(probed, setup->options.wanted, &file->wishes);
    ARRAY_EACH(wish, &file->wishes)
        buffer_printf(&file->argument, "%c%s\n", wish->kind, wish->name);
    JobSpec spec = {JOB_SITES,      buffer_text(&file->argument), probed->fd, .done = on_done, .ask = on_ask,
                    .context = file};
    return r < 0 || file->argument.failed || job_start(setup->jobs, &spec, &file->job) < 0 ? error_memory(error) : 0;
}

int survey_start(Survey *survey, Error *error)
{
    size_t count = survey->setup->options.probing->files.count;
    if (!count)
        return check_sources(survey, error);
    if (ARRAY_EXTEND(&survey->files, count) < 0)
        return error_memory(error);
    int r = 0;
    for (size_t i = 0; i < count && r == 0; i++) {
        survey->files.items[i].survey = survey;
        r = start_file(&survey->files.items[i], error);
    }
    return r;
}

void survey_release(Survey *survey)
{
    cancel(survey);
    ARRAY_EACH(file, &survey->files) {
        array_release(&file->wishes);
        buffer_release(&file->argument);
    }
    array_release(&survey->files);
    plan_release(&survey->plan);
}
