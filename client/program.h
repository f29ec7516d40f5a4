/* The program that profctl record runs: forked at once so that it has a pid, and held until it is being sampled. */
#pragma once

#include <signal.h>

#include "base/error.h"

typedef struct Program {
    pid_t pid;      /* 0 if there is none, or once it is reaped */
    int gate_fd;    /* a byte lets it go; it answers with an errno if it cannot exec */
    int control_fd; /* the other end of its socket for profd.h */
} Program;

#define PROGRAM_NONE ((Program){.gate_fd = -1, .control_fd = -1})

/* The program starts with `mask` as its signal mask. */
int program_fork(char **arguments, const sigset_t *mask, Program *ret, Error *error);

/* Lets it exec: 0, or the negative errno of that. */
int program_release(Program *program);

/* Waits for it, and returns its exit status as a shell would. One that was never released ends without running. */
int program_wait(Program *program);
