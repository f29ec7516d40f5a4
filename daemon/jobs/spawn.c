#include "jobs/spawn.h"

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/clock.h"

#define REAP_PAUSE_US 200

int spawn_helper(const char *program, const char *const *arguments, char *const *environment,
                 const int fds[SPAWN_FD_COUNT], pid_t *ret_pid)
{
    sigset_t none;
    sigemptyset(&none);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    /* In a session of its own it has no terminal to write to, and Ctrl-C leaves it to finish the last window. */
    int r = posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSID);
    /* The daemon keeps descriptors 0 to 3 occupied, so none of these is overwritten before its turn. */
    for (int i = 0; i < SPAWN_FD_COUNT && r == 0; i++)
        r = posix_spawn_file_actions_adddup2(&actions, fds[i], i);
    if (r == 0)
        r = posix_spawn(ret_pid, program, &actions, &attributes, (char **)arguments, environment);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return -r;
}

int spawn_watch(sd_event *loop, pid_t pid, sd_event_child_handler_t on_exit, void *context, sd_event_source **ret)
{
    int r = sd_event_add_child(loop, ret, pid, WEXITED, on_exit, context);
    if (r >= 0)
        return 0;
    /* Only a lack of memory leads here, and a process that has just started dies at once. */
    kill(pid, SIGKILL);
    spawn_reap(pid, 100 * NS_PER_MS);
    return r;
}

void spawn_reap(pid_t pid, int64_t timeout_ns)
{
    uint64_t deadline_ns = clock_monotonic_ns() + (uint64_t)timeout_ns;
    while (waitpid(pid, NULL, WNOHANG) == 0 && clock_monotonic_ns() < deadline_ns)
        usleep(REAP_PAUSE_US);
}
