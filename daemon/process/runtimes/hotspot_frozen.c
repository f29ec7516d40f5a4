/*
 * Frozen frames are as they were on the stack, except that an interpreted frame's pointers count words from where they
 * lie. HotSpot's StackChunkFrameStream goes through them in the same way.
 */
#include "process/runtimes/hotspot_frozen.h"

#include "bpf/arch/jvm_frames.h"
#include "decode/runtimes/jvm_facts.h"

/* Below a frame, or at an interpreted one's frame pointer. */
#define LINK_WORDS 2

#define MOST_ARGUMENT_WORDS 64

/* Places are indices of words. */
typedef struct FrozenWalk {
    const __u64 *words;
    size_t count;
    size_t link;  /* of the next frame: its frame pointer, and the address that it goes on at */
    size_t start; /* of that frame if it is compiled. An interpreted callee has widened it at the link's end */
} FrozenWalk;

/* These two return whether the frame is sound, and leave the walk at its caller. */
static bool step_interpreted(const MachineVisit *visit, FrozenWalk *walk, Stack *stack)
{
    size_t frame = walk->link + walk->words[walk->link];
    if (frame >= walk->count || frame < walk->link + ARCH_JVM_BYTECODE_WORDS_BELOW)
        return false;
    uint64_t bytecode = walk->words[frame - ARCH_JVM_BYTECODE_WORDS_BELOW];
    uint64_t method = walk->words[frame - JVM_METHOD_WORDS_BELOW];
    if ((bytecode | method) >> UNWIND_ADDRESS_BITS)
        return false;

    const MachinePlace *place = machine_look_up(visit, (PlaceKey){bytecode | PLACE_IS_INTERPRETED, method});
    if (place)
        machine_push_place(place, stack);
    walk->link = frame;
    walk->start = frame + (walk->words[frame - ARCH_JVM_BYTECODE_WORDS_BELOW + 1] & UINT16_MAX) + 1;
    return place || visit->lookup->must_retry;
}

static bool step_compiled(const MachineVisit *visit, FrozenWalk *walk, uint64_t address, Stack *stack)
{
    const MachinePlace *place = machine_look_up(visit, (PlaceKey){.address = address - 1});
    size_t words = place && place->rule.cfa_register == ARCH_SP ? (uint32_t)place->rule.cfa_offset / sizeof(__u64) : 0;
    if (words < LINK_WORDS)
        return false;
    machine_push_place(place, stack);
    walk->start += words;
    walk->link = walk->start - LINK_WORDS;
    return true;
}

/* Returns whether all its frames are sound. */
static bool push_chunk(const MachineVisit *visit, const __u64 *words, size_t count, Stack *stack)
{
    const JvmLayout *layout = (const JvmLayout *)machine_facts(visit);
    FrozenWalk walk = {words, count, 0, LINK_WORDS};
    while (walk.start + LINK_WORDS < walk.count) {
        uint64_t address = walk.words[walk.link + 1];
        bool is_interpreted = address >= layout->interpreter_start && address < layout->interpreter_end;
        if (!is_interpreted && !jvm_heap_of(layout, address))
            return false;
        if (is_interpreted ? !step_interpreted(visit, &walk, stack) : !step_compiled(visit, &walk, address, stack))
            return false;
    }
    return true;
}

/*
 * The frame of enterSpecial begins with a ContinuationEntry, above the arguments of the frame that returns to the
 * barrier. It is aligned to 16 bytes, and has the continuation after one word or two. 0 if that is not there.
 */
static uint64_t find_entry(const GeneratedFrame *frame, uint64_t continuation)
{
    uint64_t slot = frame->state->registers[ARCH_SP];
    for (int i = 0; i < MOST_ARGUMENT_WORDS; i++) {
        __u64 word;
        slot += sizeof word;
        if (frame->read(frame->memory, slot, &word, sizeof word) == 0 && word == continuation)
            return (slot - sizeof word) / 16 * 16;
    }
    return 0;
}

/* While a thread yields, its frames are both on the stack and in a chunk. So they may be if the JVM has no names yet.
 */
static bool may_be_freezing(const Stack *stack, size_t first_generated)
{
    for (size_t i = 0; i <= first_generated && i < stack->count; i++) {
        const CodeFile *file = stack->frames[i].file;
        if (i < first_generated && runtime_facts_of(file)->kind != RUNTIME_HOTSPOT)
            continue;
        NamedPlace named;
        names_lookup(file->names, stack->frames[i].offset, &named);
        const char *function = named.count ? named.frames[named.count - 1].function : NULL;
        if (!function || strcasestr(function, "freeze") || string_ends_with(function, ".doYield"))
            return true;
    }
    return false;
}

GeneratedStep hotspot_step_frozen(const MachineVisit *visit, const GeneratedFrame *frame, Stack *stack)
{
    const SampleRecord *sample = visit->lookup->sample;
    const __u64 *tail = sample_runtime_frames(sample);
    const FrozenHeader *header = (const FrozenHeader *)tail;
    bool has_tail = sample->runtime == RUNTIME_HOTSPOT && sample->runtime_frames >= FROZEN_HEADER_WORDS;
    uint64_t entry = has_tail ? find_entry(frame, header->continuation) : 0;
    if (!entry || may_be_freezing(stack, visit->lookup->first_generated_frame))
        return GENERATED_STUCK;

    for (size_t at = FROZEN_HEADER_WORDS; at < sample->runtime_frames; at += 1 + tail[at])
        if (tail[at] >= sample->runtime_frames - at || !push_chunk(visit, tail + at + 1, tail[at], stack))
            return GENERATED_STUCK;
    uint64_t entry_return = ((const JvmLayout *)machine_facts(visit))->entry_return;
    if (!header->is_whole || !entry_return)
        return GENERATED_STUCK;
    arch_jvm_leave_frame(frame->state, (const __u64[]){entry, 0, entry_return});
    return GENERATED_STEPPED;
}
