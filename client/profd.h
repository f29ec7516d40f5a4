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
 *     PROFD_SPAN("plan");           a span from here to the end of the block, however that is left
 *     PROFD_SPAN_BEGIN("wait");     or from here...
 *     PROFD_SPAN_END("wait");       ...to here, on the same thread
 *
 * `record --sources spans` times these, also in a process that runs already. A mark is one nop and a note in the file,
 * so it costs next to nothing while unobserved. A name is a string literal, without quotes, backslashes, braces, % or
 * |.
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

#if defined(__GNUC__) && defined(__ELF__) && (defined(__x86_64__) || defined(__aarch64__)) && defined(__LP64__)

/* The note holds the nop's address, a letter and the name. It is not loaded, and shares its code's section group. */
#define PROFD_MARK_(letter, name)                                                                                      \
    "7701: nop\n"                                                                                                      \
    ".pushsection .note.profd, \"?\", @note\n"                                                                         \
    ".balign 4\n"                                                                                                      \
    ".long 6, 7703f - 7702f, 1\n"                                                                                      \
    ".asciz \"profd\"\n"                                                                                               \
    ".balign 4\n"                                                                                                      \
    "7702: .quad 7701b\n"                                                                                              \
    ".asciz \"" letter name "\"\n"                                                                                     \
    "7703: .balign 4\n"                                                                                                \
    ".popsection"

/* A scope's two ends are told from those of others by the address of its variable, in the register for results. */
#ifdef __x86_64__
#define PROFD_MARK_WITH_(letter, name, scope) __asm__ __volatile__(PROFD_MARK_(letter, name) : : "a"(scope) : "memory")
#else
#define PROFD_MARK_WITH_(letter, name, scope)                                                                          \
    __asm__ __volatile__("mov x0, %0\n" PROFD_MARK_(letter, name) : : "r"(scope) : "x0", "memory")
#endif

static inline __attribute__((always_inline)) void profd_scope_end_(char *scope)
{
    PROFD_MARK_WITH_("E", "", scope);
}

#define PROFD_SCOPE_(name, variable)                                                                                   \
    char variable __attribute__((cleanup(profd_scope_end_), unused)) = 0;                                              \
    PROFD_MARK_WITH_("B", name, &variable)
#define PROFD_JOIN_(a, b) a##b
#define PROFD_VARIABLE_(number) PROFD_JOIN_(profd_scope_, number)

#define PROFD_SPAN(name) PROFD_SCOPE_(name, PROFD_VARIABLE_(__COUNTER__))
#define PROFD_SPAN_BEGIN(name) __asm__ __volatile__(PROFD_MARK_("b", name) : : : "memory")
#define PROFD_SPAN_END(name) __asm__ __volatile__(PROFD_MARK_("e", name) : : : "memory")

#else

#define PROFD_SPAN(name) ((void)0)
#define PROFD_SPAN_BEGIN(name) ((void)0)
#define PROFD_SPAN_END(name) ((void)0)

#endif

#endif
