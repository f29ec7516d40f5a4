#include "base/cgroup.h"
#include "server/doctor/checks.h"

static int try_scope(const Config *config, Error *error)
{
    ARRAY_EACH(path, &config->cgroups) {
        SCOPED(fd_close) int fd = cgroup_open(*path, error);
        if (fd < 0)
            return fd;
    }
    return scope_check(&(Scope){.pids = config->pids}, error);
}

static int try_gateway(const Config *config, Error *error)
{
    SCOPED(buffer_release) Buffer setup = {0}, token = {0};
    return gateway_config_pack(&config->http, &config->push, &setup, &token, error);
}

/* The gateway's secrets are for root alone. */
void check_config(const Config *config, const char *file, Findings *findings)
{
    Error error;
    if (try_scope(config, &error) < 0 || (geteuid() == 0 && try_gateway(config, &error) < 0))
        findings_add(findings, CHECK_CONFIG, VERDICT_FAILURE, "%s", error.message);
    else
        findings_add(findings, CHECK_CONFIG, VERDICT_OK, "%s is valid", *file ? file : "the service's config");
}
