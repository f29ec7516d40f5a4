/* A library whose `enter` calls NAME, which is set when compiling, and then `next` if there is one. */
#include "spin.h"

#ifndef NAME
#define NAME inner
#endif

typedef struct Link {
    void (*enter)(const struct Link *next, double seconds);
} Link;

/* The size of enter's frame. */
#ifndef ROOM
#define ROOM 8
#endif

static void NAME(double seconds);
SPINNER(NAME)

FRAME void enter(const Link *next, double seconds)
{
    volatile char room[ROOM];
    room[0] = 0;
    seconds += room[0];
    if (next && next->enter)
        next->enter(next + 1, seconds);
    else
        NAME(seconds);
    KEEP_FRAME();
}
