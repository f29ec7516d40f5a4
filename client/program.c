#include "client/program.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "client/profd.h"

/* Clear of the low numbers that scripts and socket activation count on. */
#define CONTROL_FD_LEAST 100

static void hand_on_control(int fd)
{
    int inherited = fcntl(fd, F_DUPFD, CONTROL_FD_LEAST);
    inherited = inherited < 0 ? dup(fd) : inherited;
    struct stat status;
    char value[64];
    if (fstat(inherited, &status) < 0)
        return;
    snprintf(value, sizeof value, "%d:%lu", inherited, (unsigned long)status.st_ino);
    setenv(PROFD_CONTROL_VARIABLE, value, 1);
}

int program_fork(char **arguments, const sigset_t *mask, Program *ret, Error *error)
{
    int pair[2], control[2];
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0 ||
                        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) < 0
                    ? -1
                    : fork();
    if (pid < 0)
        return error_set(error, -errno, "cannot start %s: %m", arguments[0]);
    close(pair[pid == 0 ? 0 : 1]);
    close(control[pid == 0 ? 0 : 1]);
    if (pid > 0) {
        *ret = (Program){pid, pair[0], control[0]};
        return 0;
    }

    hand_on_control(control[1]);
    char go;
    if (io_receive(pair[1], &go, 1, NULL) != 1)
        _exit(1);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(arguments[0], arguments);
    int code = errno;
    io_send(pair[1], &code, sizeof code, NULL);
    _exit(code == ENOENT ? 127 : 126);
}

int program_release(Program *program)
{
    int code = 0;
    io_send(program->gate_fd, "", 1, NULL);
    return io_receive(program->gate_fd, &code, sizeof code, NULL) == sizeof code ? -code : 0;
}

int program_wait(Program *program)
{
    int status = 0;
    fd_close(&program->gate_fd);
    fd_close(&program->control_fd);
    if (program->pid)
        TEMP_FAILURE_RETRY(waitpid(program->pid, &status, 0));
    program->pid = 0;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
