/* profd: the daemon. */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/log.h"
#include "jobs/contract.h"
#include "process/inquiry_kinds.h"
#include "schema/wire.h"
#include "server/gateway/push_check.h"
#include "server/server.h"
#include "server/socket/listener.h"

static void prepare_process(void)
{
    /* Samples hold other programs' stacks, secrets included. A limit of 1 also stops a dump to a pipe. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    /* A worker's descriptors are moved to these numbers, so none of them may start out there. */
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= JOB_QUESTION_FD);
    fd_close(&fd);

    /* An arena for each thread would keep the peak of each. */
    mallopt(M_ARENA_MAX, 2);
    mallopt(M_MMAP_THRESHOLD, 256 * KIB);

    sigset_t handled;
    sigemptyset(&handled);
    const int signals[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        sigaddset(&handled, signals[i]);
    sigprocmask(SIG_BLOCK, &handled, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
}

static int fail(int status, int passed_fd, const Error *error)
{
    log_error("%s", error->message);
    if (passed_fd >= 0)
        listener_turn_away(passed_fd, error);
    return status;
}

int main(int argc, char **argv)
{
    if (argc == 1 && string_equal(argv[0], INQUIRER_NAME)) {
        inquirer_serve(inquiry_kinds);
        return 0;
    }

    SCOPED(strings_release) StringArray arguments = {0};
    SCOPED(config_release) Config config = {0};
    SCOPED(fd_close) int passed_fd = -1;
    Error error;
    int r = config_take_arguments(argc, argv, &arguments, &error);
    if (r == 0)
        r = listener_take_passed(&passed_fd, &error);
    if (r == 0)
        r = config_load(argc, arguments.items, &config, &error);
    if (r < 0)
        return fail(2, passed_fd, &error);
    if (r == CONFIG_HELP)
        config_print_help(stdout);
    else if (r == CONFIG_VERSION)
        puts("profd " PROFD_VERSION);
    else if (config.only_checks) {
        prepare_process();
        if (push_check_settings(&config.push, &error) < 0)
            return fail(2, passed_fd, &error);
    } else {
        log_set_level(config.log_level);
        prepare_process();
        r = server_run(&config, passed_fd, &error);
    }
    return r < 0 ? fail(1, passed_fd, &error) : 0;
}
