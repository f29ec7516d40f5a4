/* Calls each function of assembly.S from one of its own. Usage: SECONDS */
#include "spin.h"

#define ROUNDS 300000

FRAME void called_back(long count)
{
    while (count--)
        KEEP_FRAME();
}

#define ROUTES(each)                                                                                                   \
    each(pushes) each(realigns) each(with_helper) each(dispatches) each(calls_back) each(ends_in_jump) each(misleads)  \
        each(computes_its_frame)

#define DEFINE(name)                                                                                                   \
    void name(long count);                                                                                             \
    FRAME void to_##name(double seconds)                                                                               \
    {                                                                                                                  \
        for (double end = thread_seconds() + seconds; thread_seconds() < end;)                                         \
            name(ROUNDS);                                                                                              \
    }
#define RUN(name) to_##name(seconds);

ROUTES(DEFINE)

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? seconds_from(argv[1]) : 0;
    ROUTES(RUN)
    return 0;
}
