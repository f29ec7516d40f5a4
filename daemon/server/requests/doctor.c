#include "server/requests/doctor.h"

#include "base/io.h"
#include "export/findings.h"
#include "server/doctor/checks.h"
#include "server/requests/reply.h"
#include "server/requests/store_job.h"

typedef struct Examination {
    Operation operation;
    Task looking;
    StoreJob verifying;
    Jobs *jobs;
    DoctorTarget target;
    TableFormat format;
    char *store; /* NULL if it is not known */
    bool has_segments;
    Findings findings;
} Examination;

static void examination_free(Examination *examination)
{
    store_job_cancel(&examination->verifying);
    findings_release(&examination->findings);
    free(examination->store);
    free(examination);
}

static void conclude(Examination *examination)
{
    const Findings *findings = &examination->findings;
    AUTO(free) char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    int r = out ? export_findings(findings, examination->format, out) : -ENOMEM;
    SCOPED(buffer_release) Buffer summary = {0};
    findings_describe(findings, &summary);
    Profd__Done done = PROFD__DONE__INIT;
    done.summary = (char *)buffer_text(&summary);
    done.failures = (uint32_t)findings_count(findings, VERDICT_FAILURE);

    int fd = out && fclose(out) == 0 && r == 0 ? io_memory_file(text, size) : -1;
    if (fd < 0)
        connection_fail(examination->operation.connection, PROFD__FAILURE__CODE__BUSY,
                        "profd is out of memory or descriptors");
    else
        connection_finish_with_file(examination->operation.connection, fd, size, &done);
    examination_free(examination);
}

/* Every query would fail in the same way. */
static void on_verified(StoreJob *job, int result, const Error *error)
{
    Examination *examination = CONTAINER_OF(job, Examination, verifying);
    if (result < 0)
        findings_add(&examination->findings, CHECK_STORE, VERDICT_FAILURE, "%s", error->message);
    conclude(examination);
}

static void look_run(Task *task)
{
    Examination *examination = CONTAINER_OF(task, Examination, looking);
    examination->has_segments = check_store(examination->target, examination->store, &examination->findings);
}

static void look_done(Task *task)
{
    Examination *examination = CONTAINER_OF(task, Examination, looking);
    Error error;
    if (!examination->has_segments || !examination->operation.connection)
        return conclude(examination);
    int r = store_job_start(&examination->verifying, examination->jobs, examination->store, &error);
    if (r < 0)
        on_verified(&examination->verifying, r, &error);
}

static void on_interrupt(Operation *operation)
{
    Examination *examination = CONTAINER_OF(operation, Examination, operation);
    if (!operation->connection && examination->verifying.job)
        examination_free(examination);
}

static void examine(Examination *examination, const Config *config)
{
    check_machine(examination->target, config, &examination->findings);
    examination->store = strdup(config->db);
    examination->findings.failed |= !examination->store;
}

/* The problems of status come last, and so only those are the service's that no other check has taken. */
static void examine_service(Examination *examination, const DaemonView *daemon)
{
    Findings *findings = &examination->findings;
    examination->target = TARGET_SERVICE;
    findings_add(findings, CHECK_SERVICE, VERDICT_OK, "profd " PROFD_VERSION " is collecting, as pid %d", getpid());
    examine(examination, daemon->config);
    if (daemon->sessions->history->archive.problem.message[0])
        findings_add(findings, CHECK_STORE, VERDICT_FAILURE, "%s", daemon->sessions->history->archive.problem.message);
    ARRAY_EACH(problem, binaries_problems(daemon->services->binaries))
        findings_add(findings, CHECK_SYMBOLS, VERDICT_WARNING, "%s", *problem);

    SCOPED(strings_release) StringArray problems = {0};
    uid_t reader = connection_peer(examination->operation.connection).uid;
    findings->failed |= status_list_problems(daemon, reader, &problems) < 0;
    ARRAY_EACH(problem, &problems)
        findings_add(findings, CHECK_SERVICE, VERDICT_WARNING, "%s", *problem);
}

/* Only a private profd gets here, which has its client's rights, and so may open a path for it. */
static void examine_absent_service(Examination *examination, const DaemonView *daemon, const Profd__Doctor *request)
{
    Findings *findings = &examination->findings;
    examination->target = TARGET_ABSENT_SERVICE;
    findings_add(findings, CHECK_SERVICE, VERDICT_FAILURE, "%s", request->absence);

    SCOPED(config_release) Config config;
    Error error;
    char *arguments[] = {"profd", "--config", request->config_file, NULL};
    int r = config_load(*request->config_file ? 3 : 1, arguments, &config, &error);
    if (r == CONFIG_RUN) {
        check_config(&config, request->config_file, findings);
        return examine(examination, &config);
    }
    bool is_private = geteuid() != 0 && r == -EACCES;
    findings_add(findings, CHECK_CONFIG, is_private ? VERDICT_UNKNOWN : VERDICT_FAILURE, "%s", error.message);
    check_machine(examination->target, daemon->config, findings);
    findings_add(findings, CHECK_STORE, VERDICT_UNKNOWN,
                 "only the config tells where the store is; mend that, or name the store with --db");
}

void request_doctor(const DaemonView *daemon, Connection *connection, const Profd__Doctor *request)
{
    Error error;
    TableFormat format;
    int r = table_format_find(request->format, &format, &error);
    if (r < 0)
        return request_fail(connection, r, &error);
    Examination *examination = malloc(sizeof *examination);
    if (!examination)
        return request_fail_memory(connection);
    *examination = (Examination){.operation.interrupt = on_interrupt,
                                 .looking = {.run = look_run, .done = look_done},
                                 .verifying = {STORE_CONTENTS, &examination->findings, on_verified},
                                 .jobs = daemon->services->jobs,
                                 .target = TARGET_PRIVATE,
                                 .format = format};
    connection_begin(connection, &examination->operation);
    connection_send_started(connection, &(Profd__Started)PROFD__STARTED__INIT);

    if (daemon->sessions->history)
        examine_service(examination, daemon);
    else if (daemon->config->private_fd >= 0 && *request->absence && connection_peer(connection).uid == geteuid())
        examine_absent_service(examination, daemon, request);
    else
        examine(examination, daemon->config);
    if (examination->store)
        pool_submit(daemon->services->readers, &examination->looking);
    else
        conclude(examination);
}
