/* named SECONDS [PROGRAM ARGUMENT...]: main calls outer calls NAME, which is set when compiling. Then it may exec. */
#include <unistd.h>

#include "spin.h"

#ifndef NAME
#define NAME inner
#endif

SPINNER(NAME)
CALLER(outer, NAME)

int main(int argc, char **argv)
{
    outer(seconds_from(argv[1]));
    return argc > 2 ? execv(argv[2], argv + 2) : 0;
}
