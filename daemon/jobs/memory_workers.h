/*
 * The confined workers that parse other processes' memory. They are children of an inquirer, and this runs there.
 *
 * Unlike other workers, they last. A virtual machine is asked about new addresses many times a second, and each round
 * of questions holds up samples, so starting a process for each would cost too much. A worker ends when it has been
 * idle for a minute, and with its inquirer.
 *
 * Each serves the processes of one user, so a process that takes over its worker gets no other user's memory.
 *
 * If a worker's read blocks, its inquirer sleeps until the reply comes. The daemon therefore sees a hung inquirer, and
 * counts that against the process's share like any other hang (inquirers.h).
 */
#pragma once

#include "jobs/inquiry.h"

/*
 * Has the worker of the inquiry's tenant run a parser, and appends what that gives, which cannot be trusted. It adds
 * the worker's CPU time to the inquiry. It may block for ever.
 */
int memory_workers_ask(Inquiry *inquiry, uint32_t parser, int memory_fd, Cursor request, Buffer *output);
