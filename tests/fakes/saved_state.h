/*
 * Runs a runtime's reader, and a worker's parser, on the saved state of a thread. tests/support/states.py makes those.
 * This defines what bpf/reader.h needs of the host, so a program includes it once.
 */
#pragma once

#include <sys/mman.h>

#include "bpf/go.h"
#include "bpf/hotspot.h"
#include "bpf/perl.h"
#include "bpf/php.h"
#include "bpf/ruby.h"
#include "bpf/v8.h"
#include "decode/event_check.h"
#include "decode/runtimes/go_labels.h"
#include "decode/runtimes/place_parser.h"
#include "decode/runtimes/script_code.h"
#include "decode/runtimes/v8_heap.h"
#include "model/labels.h"

#define STATE_ADDRESS 0x100000
#define STATE_MOST_QUESTIONS 8

/* The memory follows, and lies at STATE_ADDRESS. */
typedef struct SavedState {
    uint64_t runtime;
    uint64_t thread_pointer, program_start, stack_pointer, frame_pointer;
    uint8_t layout[128];
    PlaceKey questions[STATE_MOST_QUESTIONS]; /* up to the first without an address */
} SavedState;

static struct {
    SavedState head;
    Cursor memory;
    Buffer records; /* that the reader has sent */
    bool has_sent_invalid;
} state;

long reader_copy(UNUSED const Reader *reader, UNUSED int is_other, void *to, __u64 bytes, __u64 address)
{
    Cursor rest = state.memory;
    cursor_take(&rest, address - STATE_ADDRESS);
    const uint8_t *from = cursor_take(&rest, bytes).at;
    if (rest.failed) {
        memset(to, 0, bytes);
        return -EFAULT;
    }
    memcpy(to, from, bytes);
    return 0;
}

__u64 reader_thread_pointer(UNUSED const Reader *reader)
{
    return state.head.thread_pointer;
}

__u64 reader_program_start(UNUSED const Reader *reader)
{
    return state.head.program_start;
}

void reader_loop(Reader *reader, __u32 most_rounds, ReaderStep step)
{
    for (__u32 round = 0; round < most_rounds; round++)
        if (step(round, reader))
            return;
}

int reader_is_late(UNUSED const Reader *reader)
{
    return false;
}

int reader_may_send(void)
{
    return state.records.size < MIB;
}

int reader_send(RuntimeRecord *record, __u64 bytes)
{
    state.has_sent_invalid |= !event_is_valid(&record->header, bytes);
    buffer_append(&state.records, record, bytes);
    return true;
}

typedef struct StateSample {
    SampleRecord record;
    __u64 tail[RUNTIME_MAX_FRAMES];
} StateSample;

static void state_take_sample(StateSample *ret)
{
    static RuntimeTail tail;
    static union {
        GoWalk go;
        HotSpotWalk hotspot;
        PerlWalk perl;
        PhpWalk php;
        RubyWalk ruby;
        V8Walk v8;
    } scratch;
    memset(&scratch, 0xa5, sizeof scratch);
    memset(reader_seen, 0, sizeof reader_seen);
    memcpy(tail.layout.bytes, state.head.layout, sizeof tail.layout.bytes);
    ret->record = (SampleRecord){.header.time_ns = 1, .runtime = (uint16_t)state.head.runtime};
    ret->record.state.registers[ARCH_SP] = state.head.stack_pointer;
    ret->record.state.registers[ARCH_FP] = state.head.frame_pointer;

    static void (*const walks[RUNTIME_KIND_COUNT])(Reader *, int) = {
        [RUNTIME_GO] = go_walk,   [RUNTIME_HOTSPOT] = hotspot_walk, [RUNTIME_PERL] = perl_walk,
        [RUNTIME_PHP] = php_walk, [RUNTIME_RUBY] = ruby_walk,       [RUNTIME_V8] = v8_walk};
    if (walks[state.head.runtime])
        walks[state.head.runtime](&(Reader){&ret->record, &tail, &scratch, NULL}, 0);
    memcpy(ret->tail, tail.frames, sizeof ret->tail);
}

static void state_print_script_frame(__u64 frame, Buffer *out)
{
    for (size_t at = 0; at < state.records.size;) {
        const ScriptCodeRecord *record = (const void *)(state.records.bytes + at);
        at += record->base.header.size;
        SCOPED(script_code_release) ScriptCode code = {0};
        if (record->key != frame >> RUNTIME_KEY_SHIFT || script_code_decode(record, &code) < 0)
            continue;
        uint32_t position = frame & RUNTIME_NO_POSITION, line = position == RUNTIME_NO_POSITION ? 0 : position;
        if (state.head.runtime == RUNTIME_RUBY)
            line = ruby_line_of(cursor_over(buffer_text(&code.lines), code.lines.size), position);
        return buffer_printf(out, "%s %s:%u\n", buffer_text(&code.name), buffer_text(&code.source), line);
    }
    buffer_printf(out, "unknown\n");
}

/* A file whose offsets are the state's addresses. */
static int state_memory_file(void)
{
    int fd = memfd_create("state", MFD_CLOEXEC);
    size_t size = (size_t)(state.memory.end - state.memory.at);
    if (ftruncate(fd, (off_t)(STATE_ADDRESS + size + 2 * REMOTE_BLOCK_BYTES)) < 0 ||
        pwrite(fd, state.memory.at, size, STATE_ADDRESS) != (ssize_t)size)
        abort();
    return fd;
}

static void state_print_places(const PlaceParser *parser, const Buffer *request, Buffer *out)
{
    SCOPED(fd_close) int fd = state_memory_file();
    SCOPED(buffer_release) Buffer report = {0}, answer = {0};
    if (places_answer(parser, fd, cursor_over(request->bytes, request->size), &report) < 0)
        abort();
    MemoryAnswer parsed = {runtime_answer_begin((RuntimeKind)state.head.runtime, (ProgramKey){0}, 0), MEMORY_PARSED};
    event_append(&answer, &parsed, sizeof parsed, report.bytes, report.size);
    const PlaceEvent *event = (const void *)answer.bytes;
    state.has_sent_invalid |= !event_is_valid((const Event *)event, answer.size);

    TAIL_EACH(PlaceAnswer, place, event, event + 1) {
        Cursor frames = place_frames(place);
        for (size_t i = 0; i < place->frame_count; i++) {
            PlaceFrame frame = place_frame_read(&frames);
            buffer_printf(out, "%s %s:%u\n", frame.name, frame.source, frame.line);
        }
        if (!place->frame_count)
            buffer_printf(out, "unknown\n");
        else if (parser == &dotnet_parser)
            buffer_printf(out, "  frame of %d bytes\n", place->rule.cfa_offset);
    }
}

/* A question to V8 without an owner gets the function of the tail's frame with its number. */
static void state_ask(const StateSample *sample, Buffer *out)
{
    MachineFacts facts = {0};
    bool is_v8 = state.head.runtime == RUNTIME_V8;
    V8Facts of_v8 = {.bytecode_sizes = state.head.program_start};
    memcpy(&of_v8.layout, state.head.layout, sizeof of_v8.layout);
    if (is_v8)
        memcpy(&facts, &of_v8, sizeof of_v8);
    else
        memcpy(&facts, state.head.layout, sizeof state.head.layout);

    SCOPED(buffer_release) Buffer request = {0};
    buffer_append(&request, &facts, sizeof facts);
    for (size_t i = 0; i < STATE_MOST_QUESTIONS && state.head.questions[i].address; i++) {
        PlaceQuestion question = {.key = state.head.questions[i]};
        const V8Frame *frame = (const V8Frame *)sample->tail + i;
        if (i < sample->record.runtime_frames / 2)
            question.key.owner = frame->function;
        if (i < sample->record.runtime_frames / 2 && question.key.address & PLACE_IS_INTERPRETED)
            question.key.address |= frame->bytecode_offset;
        buffer_append(&request, &question, sizeof question);
    }
    state_print_places(is_v8 ? &v8_parser : &dotnet_parser, &request, out);
}

/* Prints the state's frames, innermost first. False if the input is no state, or the daemon would refuse a record. */
static bool state_read(Cursor input, RuntimeKind only, Buffer *out)
{
    static StateSample sample;
    const uint8_t *head = cursor_take(&input, sizeof state.head).at;
    if (input.failed)
        return false;
    memcpy(&state.head, head, sizeof state.head);
    state.head.runtime = only ?: state.head.runtime % RUNTIME_KIND_COUNT;
    state.memory = input;
    state.has_sent_invalid = false;
    state_take_sample(&sample);

    if (state.head.runtime == RUNTIME_V8 || state.head.runtime == RUNTIME_DOTNET) {
        state_ask(&sample, out);
    } else if (state.head.runtime == RUNTIME_HOTSPOT) {
        for (size_t i = 1; i < sample.record.runtime_frames; i++)
            buffer_printf(out, "%llu\n", sample.tail[i]);
    } else if (state.head.runtime == RUNTIME_GO) {
        SCOPED(buffer_release) Buffer labels = {0};
        go_labels_append(&sample.record, &labels);
        LABELS_EACH(name, labels_in(&labels))
            buffer_printf(out, "%s=%s\n", name, label_value(name));
    } else {
        for (size_t i = 0; i < sample.record.runtime_frames; i++)
            state_print_script_frame(sample.tail[i], out);
    }
    if (sample.record.flags & SAMPLE_RUNTIME_CUT)
        buffer_printf(out, "cut\n");
    buffer_release(&state.records);
    return !state.has_sent_invalid;
}
