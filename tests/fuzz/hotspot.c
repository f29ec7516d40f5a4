/* The target for a JVM's memory, which a worker parses, and which its user can fill with anything. */
#include "decode/event_check.h"
#include "decode/runtimes/jvm_places.h"
#include "decode/runtimes/remote_memory.h"
#include "tests/fuzz/rig.h"
#include "tests/fuzz/targets.h"

#define QUESTION_COUNT 4

/* The input starts at the first address that the parser would read, and zeros fill its last block. */
static int memory_of(Cursor input)
{
    static const uint8_t zeros[REMOTE_BLOCK_BYTES];
    SCOPED(buffer_release) Buffer memory = {0};
    buffer_append(&memory, zeros, sizeof zeros);
    if (size_of(input))
        buffer_append(&memory, input.at, size_of(input));
    buffer_append(&memory, zeros, sizeof zeros);
    return file_of(bytes_in(&memory));
}

/* The memory begins with the variable of each HotSpotSymbol, and then the keys to ask about. */
bool fuzz_hotspot(Cursor input, UNUSED const char *variant)
{
    SCOPED(fd_close) int memory_fd = memory_of(input);
    SCOPED(buffer_release) Buffer request = {0}, report = {0}, answer = {0};
    JvmRequest known = {0};
    for (size_t i = 0; i < COUNT_OF(known.symbols); i++)
        known.symbols[i] = REMOTE_BLOCK_BYTES + i * sizeof(uint64_t);
    buffer_append(&request, &known, sizeof known);
    cursor_take(&input, sizeof known.symbols);
    for (size_t i = 0; i < QUESTION_COUNT; i++)
        buffer_append(&request, &(JvmQuestion){.key = cursor_fixed(&input, 8)}, sizeof(JvmQuestion));
    REQUIRE(jvm_places_read(memory_fd, bytes_in(&request), &report) == 0);

    MemoryAnswer parsed = {runtime_answer_begin(RUNTIME_HOTSPOT, (ProgramKey){0}, 0), MEMORY_PARSED};
    event_append(&answer, &parsed, sizeof parsed, report.bytes, report.size);
    const JvmEvent *event = (const void *)answer.bytes;
    REQUIRE(event_is_valid((const Event *)event, answer.size));
    size_t named = 0;
    TAIL_EACH(JvmPlace, place, event, event + 1)
        named += place->kind == JVM_PLACE_NAMED;
    return named == QUESTION_COUNT;
}
