/* Prints the frames of the saved state on its standard input. */
#include <stdio.h>

#include "base/io.h"
#include "tests/fakes/saved_state.h"

int main(void)
{
    SCOPED(buffer_release) Buffer input = {0}, frames = {0};
    if (io_read_file("/dev/stdin", 16 * MIB, &input) < 0 ||
        !state_read(cursor_over(input.bytes, input.size), RUNTIME_NONE, &frames))
        return EXIT_FAILURE;
    fputs(buffer_text(&frames), stdout);
    return EXIT_SUCCESS;
}
