#include "server/requests/symbols.h"

#include <sys/stat.h>

#include "base/io.h"
#include "server/requests/reply.h"
#include "server/symbols/symbol_file_job.h"

typedef struct Adding {
    Operation operation;
    SymbolFileJob job;
    char path[512];
} Adding;

static void adding_free(Adding *adding)
{
    if (symbol_file_job_release(&adding->job))
        free(adding);
}

static void on_done(SymbolFileJob *job)
{
    Adding *adding = CONTAINER_OF(job, Adding, job);
    Error said;
    if (job->result < 0)
        request_fail(adding->operation.connection,
                     error_set(&said, -EIO, "cannot add %s: %s", adding->path, job->error.message), &said);
    else {
        const NamesHeader *header = names_header(job->names);
        error_format(&said, 0, "added %s: build %s, %u functions, %s lines", adding->path, names_build_id(job->names),
                     header->function_count, header->line_count ? "with" : "without");
        Profd__Done done = PROFD__DONE__INIT;
        done.summary = said.message;
        connection_finish(adding->operation.connection, &done);
    }
    adding_free(adding);
}

static void on_interrupt(Operation *operation)
{
    if (!operation->connection)
        adding_free(CONTAINER_OF(operation, Adding, operation));
}

void request_add_symbols(const Services *services, const Config *config, Connection *connection,
                         const Profd__AddSymbols *request, const IntArray *fds)
{
    Error error;
    struct stat status;
    if (fds->count != 1 || fstat(fds->items[0], &status) < 0 || !S_ISREG(status.st_mode))
        return request_fail(connection, error_set(&error, -EINVAL, "%.512s is not a regular file", request->path),
                            &error);
    if (access(config->db, F_OK) < 0)
        return request_fail(connection, error_set(&error, -errno, "cannot use the store %s: %m", config->db), &error);
    SCOPED(fd_close) int fd = io_keep_file(fds->items[0]);
    Adding *adding = fd < 0 ? NULL : malloc(sizeof *adding);
    if (!adding)
        return connection_fail(connection, PROFD__FAILURE__CODE__BUSY, "profd is out of memory or descriptors");
    *adding = (Adding){.operation.interrupt = on_interrupt, .job = {services, config, .done = on_done}};
    text_clean(request->path, adding->path, sizeof adding->path);
    connection_begin(connection, &adding->operation);
    int r = symbol_file_job_start(&adding->job, TAKE_FD(fd));
    if (r < 0) {
        adding->job.result = r;
        on_done(&adding->job);
    }
}
