/* A terminal that shows one page at a time, and is left as it was found. */
#pragma once

#include <termios.h>

#include "base/macros.h"

typedef struct Screen {
    bool is_open, reads_keys;
    int signal_fd;
    struct termios saved;
} Screen;

/* Takes over the terminal on standard output, and the signals that would end or stop the program. */
int screen_open(Screen *screen);
void screen_close(Screen *screen);

unsigned screen_rows(void);

/* Shows as much of the text as fits. */
void screen_draw(const char *text);

/* Waits for the time, a key, a change of size, or input on `fd` unless that is -1. False if the user wants to leave. */
bool screen_wait(Screen *screen, int fd, int64_t duration_ns);
