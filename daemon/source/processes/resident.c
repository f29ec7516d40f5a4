#include "source/processes/resident.h"

#include "base/hash.h"
#include "model/answer/quality.h"
#include "source/processes/sizes.h"

/* All processes together keep about this many, and each may have at least the second. */
#define MOST_PAGES 32768
#define LEAST_PAGES_OF_PROCESS 32

/* The id of a stack that is known by its frames, and that many pages share. */
#define SHARED_STACK_BIT (1ull << 63)

/* Memory without a stack counts as one sample for each of these bytes, so that its weight in a diff is like a page's.
 */
#define BYTES_OF_SAMPLE (256 * KIB)

/* Smaller processes have no pid, so that a service's many helpers are one series. */
#define OWN_SERIES_LEAST_BYTES (4 * MIB)

#define MOST_DEVIATIONS 3

#define LAST_STATE_LEAST_BYTES (8 * MIB)
#define LAST_STATE_LEAST_NS (2 * NS_PER_S)

static uint64_t page_address(const TouchRecord *touch, uint32_t index)
{
    uint64_t block = (touch->address >> touch->page_bits >> BLOCK_PAGE_BITS) + index;
    return tracked_page_of(block) << touch->page_bits;
}

static uint64_t bytes_of_page(const TouchRecord *touch)
{
    return (uint64_t)MAXIMUM(touch->weight, 1) << BLOCK_PAGE_BITS << touch->page_bits;
}

void resident_take_touch(Lives *lives, const TouchRecord *touch)
{
    Life *life = lives_find(lives, touch->pid, touch->process_start_ns);
    if (!life || touch->header.time_ns < life->began_ns)
        return;
    life->has_changed = true;
    if (!life->unseen_bytes && !life->inherited_bytes)
        life->unseen_bytes = touch->anonymous_bytes;
    if (touch->header.time_ns > life->sized_ns) {
        life->anonymous_bytes = touch->anonymous_bytes;
        life->flags &= ~(uint32_t)PROCESS_IS_LOCKED;
    }

    uint64_t stack = stack_table_get(&lives->stacks, touch->stack) ? touch->stack : 0;
    for (uint32_t i = 0; i < touch->block_count; i++)
        pages_touch(&life->pages, (SampledPage){page_address(touch, i), touch->header.time_ns, stack,
                                                bytes_of_page(touch), PAGE_IS_UNCHECKED});
    if (life->pages.count > lives->most_pages)
        pages_thin(&life->pages, lives->most_pages / 2, touch->header.time_ns);
    if (stack)
        stack_table_submit(&lives->stacks, (References){{stack}, touch->header.time_ns}, touch, sizeof *touch);
}

/* False, and the stack empty, if it has none. */
static bool set_stack(Lives *lives, uint64_t id)
{
    const StackEntry *entry = stack_table_get(&lives->stacks, id);
    lives->stack.count = 0;
    if (entry)
        stack_entry_copy(entry, &lives->stack);
    return lives->stack.count;
}

/* Of the stack that is set. 0 without memory. */
static uint64_t share_stack(Lives *lives, uint64_t time_ns)
{
    uint64_t id = 0;
    for (const Frame *frame = lives->stack.frames; frame < lives->stack.frames + lives->stack.count; frame++)
        id = hash_stable((uint64_t[]){(uintptr_t)frame->file, frame->offset}, 2 * sizeof(uint64_t), id);
    id |= SHARED_STACK_BIT;
    if (stack_table_open(&lives->stacks, &(SampleRecord){.stack_id = id, .until_ns = time_ns}, STACK_ENTRY_FRAMES))
        stack_table_fill_frames(&lives->stacks, id, &lives->stack);
    return stack_table_get(&lives->stacks, id) ? id : 0;
}

/* It may have ended while the stack was being unwound. */
static Life *toucher_of(const Lives *lives, const TouchRecord *touch)
{
    ARRAY_EACH(life, &lives->ended)
        if ((*life)->run.pid == touch->pid && (*life)->seen_ns >= touch->header.time_ns)
            return *life;
    return lives_find(lives, touch->pid, touch->process_start_ns);
}

void resident_finish_touch(Lives *lives, const TouchRecord *touch)
{
    Life *life = toucher_of(lives, touch);
    if (!life || !set_stack(lives, touch->stack))
        return;
    Sink *sink = lives->handler.context->sink;
    sink->add(sink, &(Sample){.type = &profile_type_touched,
                              .time_ns = touch->header.time_ns,
                              .value = bytes_of_page(touch) * touch->block_count,
                              .process = life_process(life),
                              .labels = labels_in(&life->labels),
                              .stack = &lives->stack});

    uint64_t shared = share_stack(lives, touch->header.time_ns);
    if (!shared)
        return;
    for (uint32_t i = 0; i < touch->block_count; i++) {
        SampledPage *page = pages_find(&life->pages, page_address(touch, i));
        if (page && page->stack == touch->stack)
            page->stack = shared;
    }
    stack_table_drop(&lives->stacks, touch->stack);
}

void resident_refer_to_pending(const Lives *lives, const Life *life, References *references)
{
    ARRAY_EACH(page, &life->pages) {
        const StackEntry *entry = page->stack & SHARED_STACK_BIT ? NULL : stack_table_get(&lives->stacks, page->stack);
        uint64_t *id = &references->ids[1 + page->stack % (RECORD_MAX_REFERENCES - 1)];
        if (entry && entry->is_pending)
            *id = MAXIMUM(*id, page->stack);
    }
}

typedef struct StackBytes {
    uint64_t stack, bytes, pages;
} StackBytes;

typedef ARRAY(StackBytes) StackSums;

static int by_stack(const void *left, const void *right)
{
    return COMPARE(((const StackBytes *)left)->stack, ((const StackBytes *)right)->stack);
}

static uint64_t bytes_in_state(const Life *life, PageState state)
{
    uint64_t bytes = 0;
    ARRAY_EACH(page, &life->pages)
        bytes += page->state == state ? page->bytes : 0;
    return bytes;
}

/* Whether the samples could have missed so many bytes by chance. */
static bool is_within_error(const Life *life, uint64_t bytes)
{
    double variance = 0;
    ARRAY_EACH(page, &life->pages)
        variance += page->state == PAGE_IS_RESIDENT ? (double)page->bytes * (double)page->bytes : 0;
    return (double)bytes * (double)bytes <= MOST_DEVIATIONS * MOST_DEVIATIONS * variance;
}

/*
 * The samples divide the kernel's count, as far as it differs from their sum by chance. Beyond that they only shrink to
 * fit it. Unchecked pages share what the checked ones leave.
 */
static int sum_pages(const Life *life, uint64_t total_bytes, StackSums *sums)
{
    uint64_t resident_bytes = bytes_in_state(life, PAGE_IS_RESIDENT);
    uint64_t unchecked_bytes = bytes_in_state(life, PAGE_IS_UNCHECKED);
    uint64_t older_bytes = MINIMUM(life->inherited_bytes, total_bytes) + life->unseen_bytes;
    uint64_t left_bytes = total_bytes - MINIMUM(total_bytes, resident_bytes + older_bytes);
    uint64_t new_bytes = MINIMUM(left_bytes, unchecked_bytes), missed_bytes = left_bytes - new_bytes;
    uint64_t checked_bytes =
        MINIMUM(total_bytes, resident_bytes) + (is_within_error(life, missed_bytes) ? missed_bytes : 0);
    const double scales[] = {[PAGE_IS_UNCHECKED] = share_of(new_bytes, unchecked_bytes),
                             [PAGE_IS_RESIDENT] = share_of(checked_bytes, resident_bytes),
                             [PAGE_IS_IN_SWAP] = 0};
    ARRAY_EACH(page, &life->pages)
        if (ARRAY_PUSH(sums, (StackBytes){page->stack, (uint64_t)((double)page->bytes * scales[page->state]), 1}) < 0)
            return -ENOMEM;

    ARRAY_SORT(sums, by_stack);
    size_t kept = 0;
    ARRAY_EACH(sum, sums) {
        StackBytes *last = kept ? &sums->items[kept - 1] : NULL;
        if (last && last->stack == sum->stack)
            *last = (StackBytes){sum->stack, last->bytes + sum->bytes, last->pages + sum->pages};
        else
            sums->items[kept++] = *sum;
    }
    sums->count = kept;
    return 0;
}

static void add_marked(Lives *lives, Sample sample, const char *text, uint64_t bytes)
{
    const HandlerContext *context = lives->handler.context;
    Binary *marker = bytes ? binaries_named(context->binaries, FILE_MARKER, text) : NULL;
    if (!marker)
        return;
    lives->stack.count = 0;
    stack_push(&lives->stack, &marker->file, FRAME_NO_OFFSET);
    sample.value = bytes;
    sample.repeats = (uint32_t)(bytes / BYTES_OF_SAMPLE);
    context->sink->add(context->sink, &sample);
}

/* Adds samples like that one, which together have the process's anonymous bytes. */
static void tell_state(Lives *lives, const Life *life, uint64_t bytes, Sample sample)
{
    Sink *sink = lives->handler.context->sink;
    SCOPED(array_release) StackSums sums = {0};
    sample.stack = &lives->stack;
    if (sum_pages(life, bytes, &sums) < 0)
        sums.count = 0;
    ARRAY_EACH(sum, &sums) {
        /* Rounding must not leave a few bytes without a stack. */
        sample.value = sum->bytes + life->pages.count >= bytes ? bytes : sum->bytes;
        sample.repeats = (uint32_t)sum->pages - 1;
        if (!sample.value || !set_stack(lives, sum->stack))
            continue;
        sink->add(sink, &sample);
        bytes -= sample.value;
    }
    uint64_t inherited_bytes = MINIMUM(life->inherited_bytes, bytes);
    add_marked(lives, sample, MARKER_BEFORE_PROFD, inherited_bytes);
    add_marked(lives, sample, MARKER_NOT_SAMPLED, bytes - inherited_bytes);
}

void resident_tell(Lives *lives, const ScanEndEvent *scan)
{
    Sink *sink = lives->handler.context->sink;
    Sample sample = {.type = &profile_type_resident, .since_ns = scan->since_ns, .time_ns = scan->header.time_ns};
    size_t page_count = 0, holders = 0;
    sink->clear_level(sink, &sample);
    MAP_EACH(Life, life, &lives->by_pid) {
        if (!life_was_scanned(life, scan))
            continue;
        uint64_t bytes = life->sizes[MEMORY_ANONYMOUS];
        sample.process = bytes >= OWN_SERIES_LEAST_BYTES ? life_process(life) : (ProcessId){0};
        sample.labels = labels_in(&life->labels);
        tell_state(lives, life, bytes, sample);
        page_count += life->pages.count;
        holders += life->pages.count > 0;
    }

    if (page_count < MOST_PAGES / 2)
        lives->most_pages = MOST_PAGES_OF_PROCESS;
    else if (page_count > MOST_PAGES)
        lives->most_pages = MAXIMUM(MINIMUM(MOST_PAGES / holders, MOST_PAGES_OF_PROCESS), LEAST_PAGES_OF_PROCESS);
    MAP_EACH(Life, life, &lives->by_pid)
        if (life->pages.count > lives->most_pages)
            pages_thin(&life->pages, lives->most_pages / 2, scan->header.time_ns);
}

void resident_tell_last_state(Lives *lives, const Life *life, const char *exit)
{
    bool is_lasting = life->seen_ns >= life->began_ns + LAST_STATE_LEAST_NS;
    if (life->anonymous_bytes < LAST_STATE_LEAST_BYTES || (!is_lasting && !exit_is_failure(exit)))
        return;
    buffer_clear(&lives->labels);
    buffer_append(&lives->labels, life->labels.bytes, life->labels.size);
    labels_add(&lives->labels, LABEL_EXIT, exit);
    if (!lives->labels.failed)
        tell_state(lives, life, life->anonymous_bytes,
                   (Sample){.type = &profile_type_resident_at_exit,
                            .time_ns = life->seen_ns,
                            .process = life_process(life),
                            .labels = labels_in(&lives->labels)});
}

static void keep_stack(Lives *lives, uint64_t id, uint64_t time_ns)
{
    StackEntry *entry = stack_table_get(&lives->stacks, id);
    if (entry)
        entry->until_ns = MAXIMUM(entry->until_ns, time_ns);
}

void resident_keep_stacks(Lives *lives, const Life *life, uint64_t time_ns)
{
    keep_stack(lives, life->program_stack, time_ns);
    ARRAY_EACH(page, &life->pages)
        keep_stack(lives, page->stack, time_ns);
}
