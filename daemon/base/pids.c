#include "base/pids.h"

#include "base/text.h"

int pids_parse(const char *text, IdArray *pids, Error *error)
{
    AUTO(free) char *copy = strdup(text);
    if (!copy)
        return error_memory(error);
    size_t known = pids->count;
    char *state;
    for (const char *word = strtok_r(copy, ", \t\n", &state); word; word = strtok_r(NULL, ", \t\n", &state)) {
        uint64_t pid;
        if (text_parse_number(word, 1, INT32_MAX, &pid) < 0)
            return error_set(error, -EINVAL, "'%.80s' is no process id; give a number, as pidof prints it", word);
        if (ARRAY_PUSH(pids, (uint32_t)pid) < 0)
            return error_memory(error);
    }
    return pids->count > known ? 0 : error_set(error, -EINVAL, "no process id was given; is the program running?");
}
