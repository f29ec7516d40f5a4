/* paused SECONDS: spins that long in each of four functions, of which it asks to record two. Also valid C++. */
#include "../../client/profd.h"
#include "spin.h"

SPINNER(set_up)
SPINNER(first_part)
SPINNER(between)
SPINNER(second_part)

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? seconds_from(argv[1]) : 1;
    set_up(seconds);
    errno = EDOM;
    profd_resume();
    int is_errno_kept = errno == EDOM;
    first_part(seconds);
    profd_pause();
    profd_pause();
    between(seconds);
    profd_resume();
    second_part(seconds);
    profd_pause();
    return !is_errno_kept;
}
