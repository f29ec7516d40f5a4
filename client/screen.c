#include "client/screen.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include "base/clock.h"

/* The alternate screen, no cursor, and no wrapping: the terminal then cuts long lines, whatever their characters. */
#define ENTER "\033[?1049h\033[?25l\033[?7l"
#define LEAVE "\033[?7h\033[?25h\033[?1049l"

static void enter(Screen *screen)
{
    screen->reads_keys = tcgetpgrp(STDIN_FILENO) == getpgrp() && tcgetattr(STDIN_FILENO, &screen->saved) == 0;
    struct termios keys = screen->saved;
    keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    keys.c_cc[VMIN] = 1;
    if (screen->reads_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    fputs(ENTER, stdout);
}

static void leave(const Screen *screen)
{
    fputs(LEAVE, stdout);
    fflush(stdout);
    if (screen->reads_keys)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &screen->saved);
}

int screen_open(Screen *screen)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGTSTP, SIGWINCH};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        sigaddset(&signals, numbers[i]);
    screen->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (screen->signal_fd < 0)
        return -errno;
    sigprocmask(SIG_BLOCK, &signals, NULL);
    screen->is_open = true;
    enter(screen);
    return 0;
}

void screen_close(Screen *screen)
{
    if (!EXCHANGE(screen->is_open, false))
        return;
    leave(screen);
    fd_close(&screen->signal_fd);
}

static struct winsize screen_size(void)
{
    struct winsize size = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    return (struct winsize){.ws_row = size.ws_row ?: 24, .ws_col = size.ws_col ?: 80};
}

unsigned screen_rows(void)
{
    return screen_size().ws_row;
}

void screen_draw(const char *text)
{
    struct winsize size = screen_size();
    for (unsigned row = 1; row <= size.ws_row; row++) {
        size_t line = strcspn(text, "\n"), shown = 0;
        for (unsigned columns = 0; shown < line; shown++)
            if ((text[shown] & 0xc0) != 0x80 && columns++ == size.ws_col)
                break;
        printf("\033[%uH\033[K%.*s", row, (int)shown, text);
        text += line + !!text[line];
    }
    fflush(stdout);
}

bool screen_wait(Screen *screen, int fd, int64_t duration_ns)
{
    struct pollfd inputs[] = {
        {screen->signal_fd, POLLIN, 0}, {screen->reads_keys ? STDIN_FILENO : -1, POLLIN, 0}, {fd, POLLIN, 0}};
    struct signalfd_siginfo signal = {0};
    char key = 0;
    ppoll(inputs, COUNT_OF(inputs), &(struct timespec){duration_ns / NS_PER_S, duration_ns % NS_PER_S}, NULL);
    if ((inputs[0].revents && read(screen->signal_fd, &signal, sizeof signal) < 0) ||
        (inputs[1].revents && read(STDIN_FILENO, &key, 1) <= 0))
        return false;
    if (signal.ssi_signo == SIGTSTP) {
        leave(screen);
        raise(SIGSTOP);
        enter(screen);
    }
    return key != 'q' && key != 'Q' &&
           (!signal.ssi_signo || signal.ssi_signo == SIGTSTP || signal.ssi_signo == SIGWINCH);
}
