/* inlined SECONDS: two levels of inlining. The tests find the marked lines by their marks. */
#include "spin.h"

static inline __attribute__((always_inline)) void innermost(double seconds)
{
    SPIN(seconds); /* in innermost */
}

static inline __attribute__((always_inline)) void middle(double seconds)
{
    innermost(seconds); /* in middle */
}

static FRAME void host(double seconds)
{
    middle(seconds); /* in host */
}

int main(int argc, char **argv)
{
    host(argc > 1 ? seconds_from(argv[1]) : 0); /* in main */
    return 0;
}
