/*
 * split SECONDS [ROUND]: spends 50%, 30% and 20% of each round's CPU time in three functions, and prints all its time
 * from getrusage.
 */
#include <stdio.h>
#include <sys/resource.h>

#include "spin.h"

SPINNER(parse)
SPINNER(compress)
SPINNER(checksum)
CALLER(read_request, parse)

FRAME void write_response(double round)
{
    compress(0.3 * round);
    checksum(0.2 * round);
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    /* Long rounds suit a profile of the whole run, and short ones a range that starts and ends within a round. */
    double seconds = argc > 1 ? seconds_from(argv[1]) : 1, round = argc > 2 ? seconds_from(argv[2]) : 1;
    if (round > seconds)
        round = seconds;
    for (long left = (long)(seconds / round + 0.5); left > 0; left--) {
        read_request(0.5 * round);
        write_response(round);
    }

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("%f\n", (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                       (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6);
    return 0;
}
