#include "server/seeker.h"

#include "base/io.h"
#include "base/paths.h"
#include "process/debug_search.h"
#include "server/supplement_job.h"
#include "store/layout.h"

#define MAX_SEARCHES 4
#define MAX_TRIES 16384

/* A private profd ends with its one command, so that waits longer. */
#define PATIENCE_US (10 * 1000 * 1000)
#define PRIVATE_PATIENCE_US (120 * 1000 * 1000)

#define RETRY_BUILD_NS NS_PER_HOUR
#define RETRY_SERVER_NS NS_PER_MINUTE

typedef struct SeekSearch {
    Seeker *seeker;
    SeekWaiter *waiter; /* or NULL */
    sd_event_source *timer;
    StringArray builds;
    Inquiry *inquiry; /* for the build before `next` */
    InquiryCall *looking;
    size_t next;
    bool has_found;
    int servers_fd;
    Job *fetching;
    SupplementJob job;
} SeekSearch;

struct Seeker {
    const Services *services;
    const Config *config;
    char *fetcher;
    ARRAY(SeekSearch *) searches;
    Interner tried; /* since tried_ns: a letter for the place, and a build id */
    uint64_t tried_ns, servers_failed_ns;
    bool is_stopping;
};

Seeker *seeker_new(const Services *services, const Config *config)
{
    Seeker *seeker = calloc(1, sizeof *seeker);
    if (seeker)
        *seeker = (Seeker){.services = services, .config = config};
    return seeker;
}

static void tell(SeekSearch *search, SeekResult result)
{
    SeekWaiter *waiter = TAKE(search->waiter);
    if (!waiter)
        return;
    waiter->search = NULL;
    waiter->done(waiter, result);
}

void seeker_leave(SeekWaiter *waiter)
{
    if (waiter->search)
        TAKE(waiter->search)->waiter = NULL;
}

static void search_free(SeekSearch *search)
{
    ARRAY_REMOVE(&search->seeker->searches, search);
    sd_event_source_disable_unref(search->timer);
    job_cancel(search->fetching);
    supplement_job_release(&search->job);
    fd_close(&search->servers_fd);
    strings_release(&search->builds);
    inquiry_cancel(search->looking);
    free(search->inquiry);
    free(search);
}

void seeker_stop(Seeker *seeker)
{
    if (seeker)
        seeker->is_stopping = true;
}

void seeker_free(Seeker *seeker)
{
    if (!seeker)
        return;
    for (size_t i = seeker->searches.count; i-- > 0;)
        search_free(seeker->searches.items[i]);
    array_release(&seeker->searches);
    interner_release(&seeker->tried);
    free(seeker->fetcher);
    free(seeker);
}

static void forget_old_tries(Seeker *seeker)
{
    uint64_t now_ns = clock_monotonic_ns();
    if (seeker->tried.count >= MAX_TRIES || now_ns > seeker->tried_ns + RETRY_BUILD_NS) {
        interner_release(&seeker->tried);
        seeker->tried_ns = now_ns;
    }
}

static bool is_first_try(Seeker *seeker, char place, const char *build)
{
    forget_old_tries(seeker);
    char key[160];
    snprintf(key, sizeof key, "%c%s", place, build);
    return interner_add_string(&seeker->tried, key, &(uint32_t){0}) > 0;
}

static void advance(SeekSearch *search);

static void on_read(SupplementJob *job)
{
    SeekSearch *search = CONTAINER_OF(job, SeekSearch, job);
    if (job->result < 0)
        binaries_report(job->services->binaries, "the debug file of build %s is not used: %s", job->expected_build,
                        job->error.message);
    search->has_found |= job->result == 0;
    supplement_job_release(job);
    advance(search);
}

static bool start_reading(SeekSearch *search, int fd)
{
    search->job.expected_build = search->builds.items[search->next - 1];
    if (supplement_job_start(&search->job, fd) == 0)
        return true;
    supplement_job_release(&search->job);
    return false;
}

static void on_fetched(void *context, JobResult *result)
{
    SeekSearch *search = context;
    Seeker *seeker = search->seeker;
    search->fetching = NULL;
    fd_close(&search->servers_fd);
    if (result->code < 0) {
        binaries_report(seeker->services->binaries, "debuginfod: %s; it is asked again in a minute", result->message);
        seeker->servers_failed_ns = clock_monotonic_ns();
    }
    bool has_file = result->code == 0 && lseek(result->output_fd, 0, SEEK_END) > 0;
    /* After a failure the build may be asked for again. */
    if (result->code == 0)
        is_first_try(seeker, 's', search->builds.items[search->next - 1]);
    if (!has_file || !start_reading(search, TAKE_FD(result->output_fd)))
        advance(search);
}

static bool start_fetching(SeekSearch *search, const char *build)
{
    Seeker *seeker = search->seeker;
    char key[160];
    int key_size = snprintf(key, sizeof key, "s%s", build);
    SCOPED(buffer_release) Buffer servers = {0};
    ARRAY_EACH(url, &seeker->config->debuginfod)
        buffer_printf(&servers, "%s\n", *url);
    forget_old_tries(seeker);
    if (!servers.size || interner_find(&seeker->tried, key, (size_t)key_size, &(uint32_t){0}) ||
        (seeker->servers_failed_ns && clock_monotonic_ns() < seeker->servers_failed_ns + RETRY_SERVER_NS) ||
        (!seeker->fetcher && io_find_program("profd-gateway", installed_libexec_directory, &seeker->fetcher) < 0) ||
        (search->servers_fd = io_memory_file(servers.bytes, servers.size)) < 0)
        return false;
    supplements_directory(seeker->config->db, false, search->job.directory);
    JobSpec spec = {JOB_FETCH,
                    build,
                    search->servers_fd,
                    search->job.directory,
                    on_fetched,
                    .context = search,
                    .program = seeker->fetcher};
    if (job_start(seeker->services->jobs, &spec, &search->fetching) == 0)
        return true;
    fd_close(&search->servers_fd);
    return false;
}

static void on_looked(void *context, InquiryResult *result)
{
    SeekSearch *search = context;
    const char *build = search->builds.items[search->next - 1];
    search->looking = NULL;
    bool has_started;
    if (result->handle_fd >= 0 && is_first_try(search->seeker, 'd', build))
        has_started = start_reading(search, TAKE_FD(result->handle_fd));
    else
        has_started = start_fetching(search, build);
    if (!has_started)
        advance(search);
}

static bool start_looking(SeekSearch *search, const char *build)
{
    free(search->inquiry);
    search->inquiry = debug_search_inquiry_by_id(&search->seeker->config->debug_directories, build);
    if (!search->inquiry)
        return false;
    InquirySpec spec = {.inquiry = search->inquiry, .reply_fd = -1, .done = on_looked, .context = search};
    return inquirers_submit(jobs_inquirers(search->seeker->services->jobs), &spec, &search->looking) == 0;
}

/* False if none is left. Where the directories hang, only the servers are asked. */
static bool start_next_build(SeekSearch *search)
{
    while (!search->seeker->is_stopping && search->next < search->builds.count) {
        const char *build = search->builds.items[search->next];
        search->next++;
        if (start_looking(search, build) || start_fetching(search, build))
            return true;
    }
    return false;
}

static void advance(SeekSearch *search)
{
    if (start_next_build(search))
        return;
    tell(search, search->has_found ? SEEK_FOUND : SEEK_NOTHING);
    search_free(search);
}

static int on_timer(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context)
{
    tell(context, SEEK_GOES_ON);
    return 0;
}

bool seeker_seek(Seeker *seeker, char *const *build_ids, size_t count, SeekWaiter *waiter)
{
    const Config *config = seeker->config;
    if (!count || seeker->searches.count >= MAX_SEARCHES || ARRAY_RESERVE(&seeker->searches, MAX_SEARCHES) < 0 ||
        store_is_one_file(config->db) || access(config->db, W_OK) < 0)
        return false;
    SeekSearch *search = malloc(sizeof *search);
    if (!search)
        return false;
    *search = (SeekSearch){.seeker = seeker,
                           .servers_fd = -1,
                           .job = {seeker->services, config, .done = on_read, .input_fd = -1, .output_fd = -1}};
    int r =
        sd_event_add_time_relative(seeker->services->loop, &search->timer, CLOCK_MONOTONIC,
                                   config->private_fd >= 0 ? PRIVATE_PATIENCE_US : PATIENCE_US, 0, on_timer, search);
    for (size_t i = 0; r >= 0 && i < MINIMUM(count, QUALITY_MAX_BUILDS); i++)
        if (build_id_is_valid(build_ids[i]))
            r = strings_push(&search->builds, build_ids[i]);
    if (r < 0 || !start_next_build(search)) {
        search_free(search);
        return false;
    }
    seeker->searches.items[seeker->searches.count++] = waiter->search = search;
    search->waiter = waiter;
    return true;
}
