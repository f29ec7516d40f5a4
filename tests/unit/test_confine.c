#include "tests/unit/unit.h"

#include <fcntl.h>
#include <linux/io_uring.h>
#include <linux/openat2.h>
#include <sched.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "jobs/confine.h"

/* The number of the first thing that a confined thread can still do, or 0. */
static int first_freedom(void)
{
    const bool is_possible[] = {
        geteuid() == 0,
        open("/dev/null", O_RDONLY) >= 0,
        socket(AF_UNIX, SOCK_STREAM, 0) >= 0,
        open("/", O_PATH) >= 0,
        open("/tmp", O_TMPFILE | O_WRONLY, 0600) >= 0,
        syscall(SYS_openat2, AT_FDCWD, "/dev/null", &(struct open_how){0}, sizeof(struct open_how)) >= 0,
        socket(AF_INET, SOCK_DGRAM, 0) >= 0,
        socketpair(AF_UNIX, SOCK_STREAM, 0, (int[2]){0}) == 0,
        syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0}) >= 0,
        kill(getpid(), 0) == 0,
        syscall(SYS_clone, CLONE_THREAD, 0, 0, 0, 0) >= 0 || errno != EPERM, /* without a filter, it is invalid */
        execl("/bin/false", "false", NULL) == 0,
#ifndef __SANITIZE_ADDRESS__
        malloc(2 * GIB) != NULL,
#endif
    };
    for (size_t i = 0; i < COUNT_OF(is_possible); i++)
        if (is_possible[i])
            return (int)i + 10;
    return 0;
}

/* Likewise for a worker. */
static int first_freedom_of_worker(Reach reach)
{
    if (confine(&job_limits[JOB_TABLE], reach, 65534, 65534, &(Error){0}) < 0)
        return 100;
    return first_freedom();
}

/* Likewise for a gateway, which can read files and connect only if it pushes. */
static int first_fault(Reach reach)
{
    Error error;
    if (confine(&job_limits[JOB_TABLE], reach, 65534, 65534, &error) < 0)
        return 100;
    bool pushes = reach == REACH_CONNECT;
    const bool is_wrong[] = {
        (open("/dev/null", O_RDONLY) >= 0) != pushes,
        (socket(AF_INET, SOCK_STREAM, 0) >= 0) != pushes,
        open("/dev/null", O_WRONLY) >= 0,
        kill(getpid(), 0) == 0,
        execl("/bin/false", "false", NULL) == 0,
        syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) >= 0,
    };
    for (size_t i = 0; i < COUNT_OF(is_wrong); i++)
        if (is_wrong[i])
            return (int)i + 10;
    return 0;
}

static int status_of_child(int (*function)(Reach), Reach reach)
{
    int status;
    pid_t pid = fork();
    if (pid == 0)
        syscall(SYS_exit_group, function(reach));
    assert_int_equal(waitpid(pid, &status, 0), pid);
    return status;
}

TEST(a_confined_gateway_writes_no_file_and_starts_no_process)
{
    for (Reach reach = REACH_SERVE; reach <= REACH_CONNECT; reach++)
        assert_int_equal(status_of_child(first_fault, reach), 0);
}

TEST(a_confined_worker_can_open_nothing_and_is_not_root)
{
    assert_int_equal(status_of_child(first_freedom_of_worker, REACH_NOTHING), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_confined_worker_can_open_nothing_and_is_not_root),
                                       cmocka_unit_test(a_confined_gateway_writes_no_file_and_starts_no_process)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
