#include "server/symbols/debug_file_finder.h"

#include "base/io.h"
#include "base/paths.h"
#include "process/debug_search.h"
#include "server/symbols/symbol_file_job.h"
#include "store/layout.h"

#define MAX_SEARCHES 4
#define MAX_TRIES 16384

/* A private profd ends with its one command, so that waits longer. */
#define TIMEOUT_US (10 * 1000 * 1000)
#define PRIVATE_TIMEOUT_US (120 * 1000 * 1000)

#define RETRY_BUILD_NS NS_PER_HOUR
#define RETRY_SERVER_NS NS_PER_MINUTE

typedef struct BuildSearch {
    DebugFileFinder *finder;
    DebugFileWaiter *waiter; /* or NULL */
    sd_event_source *timer;
    StringArray builds;
    Inquiry *inquiry; /* for the build before `next` */
    InquiryCall *looking;
    size_t next;
    bool has_found;
    int servers_fd;
    Job *fetching;
    SymbolFileJob job;
} BuildSearch;

struct DebugFileFinder {
    const Services *services;
    const Config *config;
    char *fetcher;
    ARRAY(BuildSearch *) searches;
    Interner tried; /* since tried_ns: a letter for the place, and a build id */
    uint64_t tried_ns, servers_failed_ns;
    bool is_stopping;
};

DebugFileFinder *debug_file_finder_new(const Services *services, const Config *config)
{
    DebugFileFinder *finder = calloc(1, sizeof *finder);
    if (finder)
        *finder = (DebugFileFinder){.services = services, .config = config};
    return finder;
}

static void tell(BuildSearch *search, DebugFileResult result)
{
    DebugFileWaiter *waiter = TAKE(search->waiter);
    if (!waiter)
        return;
    waiter->search = NULL;
    waiter->done(waiter, result);
}

void debug_file_finder_leave(DebugFileWaiter *waiter)
{
    if (waiter->search)
        TAKE(waiter->search)->waiter = NULL;
}

static void search_free(BuildSearch *search)
{
    ARRAY_REMOVE(&search->finder->searches, search);
    sd_event_source_disable_unref(search->timer);
    job_cancel(search->fetching);
    symbol_file_job_release(&search->job);
    fd_close(&search->servers_fd);
    strings_release(&search->builds);
    inquiry_cancel(search->looking);
    free(search->inquiry);
    free(search);
}

void debug_file_finder_stop(DebugFileFinder *finder)
{
    if (finder)
        finder->is_stopping = true;
}

void debug_file_finder_free(DebugFileFinder *finder)
{
    if (!finder)
        return;
    for (size_t i = finder->searches.count; i-- > 0;)
        search_free(finder->searches.items[i]);
    array_release(&finder->searches);
    interner_release(&finder->tried);
    free(finder->fetcher);
    free(finder);
}

static void forget_old_tries(DebugFileFinder *finder)
{
    uint64_t now_ns = clock_monotonic_ns();
    if (finder->tried.count >= MAX_TRIES || now_ns > finder->tried_ns + RETRY_BUILD_NS) {
        interner_release(&finder->tried);
        finder->tried_ns = now_ns;
    }
}

static bool is_first_try(DebugFileFinder *finder, char place, const char *build)
{
    forget_old_tries(finder);
    char key[160];
    snprintf(key, sizeof key, "%c%s", place, build);
    return interner_add_string(&finder->tried, key, &(uint32_t){0}) > 0;
}

static void advance(BuildSearch *search);

static void on_read(SymbolFileJob *job)
{
    BuildSearch *search = CONTAINER_OF(job, BuildSearch, job);
    if (job->result < 0)
        binaries_report(job->services->binaries, "the debug file of build %s is not used: %s", job->expected_build,
                        job->error.message);
    search->has_found |= job->result == 0;
    symbol_file_job_release(job);
    advance(search);
}

static bool start_reading(BuildSearch *search, int fd)
{
    search->job.expected_build = search->builds.items[search->next - 1];
    if (symbol_file_job_start(&search->job, fd) == 0)
        return true;
    symbol_file_job_release(&search->job);
    return false;
}

static void on_fetched(void *context, JobResult *result)
{
    BuildSearch *search = context;
    DebugFileFinder *finder = search->finder;
    search->fetching = NULL;
    fd_close(&search->servers_fd);
    if (result->code < 0) {
        binaries_report(finder->services->binaries, "debuginfod: %s; it is asked again in a minute", result->message);
        finder->servers_failed_ns = clock_monotonic_ns();
    }
    bool has_file = result->code == 0 && lseek(result->output_fd, 0, SEEK_END) > 0;
    /* After a failure the build may be asked for again. */
    if (result->code == 0)
        is_first_try(finder, 's', search->builds.items[search->next - 1]);
    if (!has_file || !start_reading(search, TAKE_FD(result->output_fd)))
        advance(search);
}

static bool start_fetching(BuildSearch *search, const char *build)
{
    DebugFileFinder *finder = search->finder;
    char key[160];
    int key_size = snprintf(key, sizeof key, "s%s", build);
    SCOPED(buffer_release) Buffer servers = {0};
    ARRAY_EACH(url, &finder->config->debuginfod)
        buffer_printf(&servers, "%s\n", *url);
    forget_old_tries(finder);
    if (!servers.size || interner_find(&finder->tried, key, (size_t)key_size, &(uint32_t){0}) ||
        (finder->servers_failed_ns && clock_monotonic_ns() < finder->servers_failed_ns + RETRY_SERVER_NS) ||
        (!finder->fetcher && io_find_program("profd-gateway", installed_libexec_directory, &finder->fetcher) < 0) ||
        (search->servers_fd = io_memory_file(servers.bytes, servers.size)) < 0)
        return false;
    symbol_files_directory(finder->config->db, false, search->job.directory);
    JobSpec spec = {JOB_FETCH,
                    build,
                    search->servers_fd,
                    search->job.directory,
                    on_fetched,
                    .context = search,
                    .program = finder->fetcher};
    if (job_start(finder->services->jobs, &spec, &search->fetching) == 0)
        return true;
    fd_close(&search->servers_fd);
    return false;
}

static void on_looked(void *context, InquiryResult *result)
{
    BuildSearch *search = context;
    const char *build = search->builds.items[search->next - 1];
    search->looking = NULL;
    bool has_started;
    if (result->handle_fd >= 0 && is_first_try(search->finder, 'd', build))
        has_started = start_reading(search, TAKE_FD(result->handle_fd));
    else
        has_started = start_fetching(search, build);
    if (!has_started)
        advance(search);
}

static bool start_looking(BuildSearch *search, const char *build)
{
    free(search->inquiry);
    search->inquiry = debug_search_inquiry_by_id(&search->finder->config->debug_directories, build);
    if (!search->inquiry)
        return false;
    InquirySpec spec = {.inquiry = search->inquiry, .reply_fd = -1, .done = on_looked, .context = search};
    return inquirers_submit(jobs_inquirers(search->finder->services->jobs), &spec, &search->looking) == 0;
}

/* False if none is left. Where the directories hang, only the servers are asked. */
static bool start_next_build(BuildSearch *search)
{
    while (!search->finder->is_stopping && search->next < search->builds.count) {
        const char *build = search->builds.items[search->next];
        search->next++;
        if (start_looking(search, build) || start_fetching(search, build))
            return true;
    }
    return false;
}

static void advance(BuildSearch *search)
{
    if (start_next_build(search))
        return;
    tell(search, search->has_found ? DEBUG_FILE_FOUND : DEBUG_FILE_NOTHING);
    search_free(search);
}

static int on_timer(UNUSED sd_event_source *source, UNUSED uint64_t usec, void *context)
{
    tell(context, DEBUG_FILE_GOES_ON);
    return 0;
}

bool debug_file_finder_search(DebugFileFinder *finder, char *const *build_ids, size_t count, DebugFileWaiter *waiter)
{
    const Config *config = finder->config;
    if (!count || finder->searches.count >= MAX_SEARCHES || ARRAY_RESERVE(&finder->searches, MAX_SEARCHES) < 0 ||
        store_is_one_file(config->db) || access(config->db, W_OK) < 0)
        return false;
    BuildSearch *search = malloc(sizeof *search);
    if (!search)
        return false;
    *search = (BuildSearch){.finder = finder,
                            .servers_fd = -1,
                            .job = {finder->services, config, .done = on_read, .input_fd = -1, .output_fd = -1}};
    int r = sd_event_add_time_relative(finder->services->loop, &search->timer, CLOCK_MONOTONIC,
                                       config->private_fd >= 0 ? PRIVATE_TIMEOUT_US : TIMEOUT_US, 0, on_timer, search);
    for (size_t i = 0; r >= 0 && i < MINIMUM(count, QUALITY_MAX_BUILDS); i++)
        if (build_id_is_valid(build_ids[i]))
            r = strings_push(&search->builds, build_ids[i]);
    if (r < 0 || !start_next_build(search)) {
        search_free(search);
        return false;
    }
    waiter->search = search;
    finder->searches.items[finder->searches.count++] = search;
    search->waiter = waiter;
    return true;
}
