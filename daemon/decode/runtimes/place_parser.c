#include "decode/runtimes/place_parser.h"

/* No further question is begun beyond these. One adds at most 256 KiB to the answer, and some MiB to the work. */
#define ENOUGH_ANSWER_BYTES (2 * MIB)
#define ENOUGH_SPENT_BYTES (64 * MIB)

void place_draft_add(PlaceDraft *draft, const PlaceFrame *frame)
{
    buffer_varint(&draft->frames, frame->line);
    buffer_varint(&draft->frames, frame->first_line);
    buffer_append(&draft->frames, frame->name, strlen(frame->name) + 1);
    buffer_append(&draft->frames, frame->source, strlen(frame->source) + 1);
    draft->frame_count++;
}

static void answer_question(const PlaceParser *parser, MachineReading *reading, const PlaceQuestion *question,
                            Buffer *out)
{
    PlaceDraft draft = {0};
    reading->memory->failure = 0;
    PlaceAnswer answer = {.key = question->key, .size = sizeof answer, .kind = parser->read(reading, question, &draft)};
    if (reading->memory->failure || draft.frames.failed)
        answer.kind = PLACE_INVALID;
    if (answer.kind == PLACE_NAMED) {
        buffer_append(&draft.frames, &(uint64_t){0}, ALIGN_UP(draft.frames.size, 8) - draft.frames.size);
        answer.stamp = draft.stamp;
        answer.rule = draft.rule;
        answer.frame_count = draft.frame_count;
        answer.size += (uint32_t)draft.frames.size;
    }
    if (reading->memory->failure != ESRCH) {
        buffer_append(out, &answer, sizeof answer);
        buffer_append(out, buffer_text(&draft.frames), answer.size - sizeof answer);
    }
    buffer_release(&draft.frames);
}

static MachineFinding answer_questions(const PlaceParser *parser, MachineReading *reading, Cursor questions,
                                       Buffer *out)
{
    while (out->size < ENOUGH_ANSWER_BYTES && reading->memory->spent_bytes < ENOUGH_SPENT_BYTES) {
        const PlaceQuestion *question = (const void *)cursor_take(&questions, sizeof *question).at;
        if (questions.failed)
            break;
        answer_question(parser, reading, question, out);
        if (reading->memory->failure == ESRCH)
            return MACHINE_UNREADABLE;
    }
    return MACHINE_READ;
}

int places_answer(const PlaceParser *parser, int memory_fd, Cursor request, Buffer *out)
{
    const MachineFacts *known = (const void *)cursor_take(&request, sizeof *known).at;
    if (request.failed)
        return -EINVAL;
    AUTO(free) RemoteMemory *memory = malloc(sizeof *memory);
    AUTO(free) MachineReading *reading = calloc(1, parser->state_bytes);
    if (!memory || !reading)
        return -ENOMEM;
    memset(memory, 0, offsetof(RemoteMemory, blocks));
    memory->fd = memory_fd;
    PlaceReport report = {.facts = *known};
    *reading = (MachineReading){memory, &report.facts};

    SCOPED(buffer_release) Buffer places = {0};
    report.finding = parser->begin ? parser->begin(reading) : MACHINE_READ;
    report.has_facts = report.finding == MACHINE_READ;
    if (report.has_facts)
        report.finding = answer_questions(parser, reading, request, &places);
    if (parser->end)
        parser->end(reading);

    buffer_append(out, &report, sizeof report);
    buffer_append(out, buffer_text(&places), places.size);
    return places.failed || out->failed ? -ENOMEM : 0;
}
