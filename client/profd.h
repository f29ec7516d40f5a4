/*
 * For programs that run under `profctl record -- PROGRAM`. It needs no library, and serves C and C++.
 *
 *     set_up();
 *     profd_resume();     with record --paused, the recording starts here
 *     work();
 *     profd_pause();
 *
 * A pause holds for the whole recording, whichever thread or descendant asks for it, and calls do not nest. Outside a
 * recording both do nothing. They leave errno alone, and never raise a signal.
 *
 * MIT licence.
 */
#ifndef PROFD_H
#define PROFD_H

#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>

/* "DESCRIPTOR:INODE" of a packet socket. The inode tells whether the number has since been given to another file. */
#define PROFD_CONTROL_VARIABLE "PROFD_CONTROL"

#define PROFD_PAUSE 1
#define PROFD_RESUME 2

/* One packet. The time is on the monotonic clock, or 0 for the moment at which profd reads it. */
struct profd_message {
    uint64_t kind, time_ns;
};

static inline void profd_send(uint64_t kind)
{
    int saved = errno;
    const char *control = getenv(PROFD_CONTROL_VARIABLE);
    char *rest = NULL;
    int fd = control ? (int)strtol(control, &rest, 10) : -1;
    struct stat status;
    if (rest && *rest == ':' && fstat(fd, &status) == 0 && (status.st_mode & 0170000) == 0140000 /* a socket */ &&
        status.st_ino == strtoul(rest + 1, NULL, 10)) {
        struct profd_message message = {kind, 0};
#ifdef CLOCK_MONOTONIC /* which a strict -std=c99 hides */
        struct timespec now;
        if (clock_gettime(CLOCK_MONOTONIC, &now) == 0)
            message.time_ns = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
#endif
        while (send(fd, &message, sizeof message, MSG_NOSIGNAL) < 0 && errno == EINTR)
            continue;
    }
    errno = saved;
}

/* What happens from here on is left out of the recording. */
static inline void profd_pause(void)
{
    profd_send(PROFD_PAUSE);
}

/* What happens from here on is in it. */
static inline void profd_resume(void)
{
    profd_send(PROFD_RESUME);
}

#endif
