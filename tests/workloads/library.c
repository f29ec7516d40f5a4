/* A library whose `enter` calls NAME, which is set when compiling, and then `next` if there is one. */
#include "spin.h"

#ifndef NAME
#define NAME inner
#endif

typedef struct Link {
    void (*enter)(const struct Link *next, double seconds);
} Link;

static SPINNER(NAME)

    FRAME void enter(const Link *next, double seconds)
{
    if (next && next->enter)
        next->enter(next + 1, seconds);
    else
        NAME(seconds);
    KEEP_FRAME();
}
