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
    int r = config->http.address ? http_config_pack(&config->http, &setup, &token, error) : 0;
    return r == 0 && config->push.url ? push_config_pack(&config->push, &setup, error) : r;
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
