/* The target for a JVM's memory, which a worker parses, and which its user can fill with anything. */
#include "decode/event_check.h"
#include "decode/runtimes/jvm_facts.h"
#include "decode/runtimes/place_parser.h"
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

/* The memory begins with the variable of each symbol of its tables, and then the keys to ask about. */
bool fuzz_hotspot(Cursor input, UNUSED const char *variant)
{
    SCOPED(fd_close) int memory_fd = memory_of(input);
    SCOPED(buffer_release) Buffer request = {0}, report = {0}, answer = {0};
    MachineFacts facts = {0};
    JvmLayout *known = (JvmLayout *)&facts;
    for (size_t i = 0; i < HOTSPOT_TABLE_SYMBOL_COUNT; i++)
        known->symbols[i] = REMOTE_BLOCK_BYTES + i * sizeof(uint64_t);
    buffer_append(&request, &facts, sizeof facts);
    cursor_take(&input, HOTSPOT_TABLE_SYMBOL_COUNT * sizeof(uint64_t));
    for (size_t i = 0; i < QUESTION_COUNT; i++) {
        PlaceQuestion question = {.key.address = cursor_fixed(&input, 8)};
        question.key.owner = place_address(question.key);
        buffer_append(&request, &question, sizeof question);
    }
    REQUIRE(places_answer(&jvm_parser, memory_fd, bytes_in(&request), &report) == 0);

    MemoryAnswer parsed = {runtime_answer_begin(RUNTIME_HOTSPOT, (ProgramKey){0}, 0), MEMORY_PARSED};
    event_append(&answer, &parsed, sizeof parsed, report.bytes, report.size);
    const PlaceEvent *event = (const void *)answer.bytes;
    REQUIRE(event_is_valid((const Event *)event, answer.size));
    size_t named = 0;
    TAIL_EACH(PlaceAnswer, place, event, event + 1)
        named += place->kind == PLACE_NAMED;
    return named == QUESTION_COUNT;
}
