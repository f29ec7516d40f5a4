#include "model/window/wait_labels.h"

#include <inttypes.h>

#define LABEL_HOLDER "holder"

/* Its texts follow, packed as labels. */
typedef struct StoredBlame {
    uint32_t holder_stack;
    uint8_t has_holder_stack, reason, is_on_futex, padding;
} StoredBlame;

typedef struct StackEvidence {
    bool is_known;
    WaitEvidence evidence;
} StackEvidence;

int blames_add(Interner *blames, const WaitBlame *blame, uint32_t holder_stack, uint32_t *ret_id)
{
    SCOPED(buffer_release) Buffer packed = {0};
    StoredBlame stored = {holder_stack, blame->holder_stack != NULL, blame->reason, blame->is_on_futex, 0};
    buffer_append(&packed, &stored, sizeof stored);
    labels_add(&packed, LABEL_BLOCKER, blame->blocker);
    labels_add(&packed, LABEL_WAITED_FOR, blame->waited_for);
    labels_add(&packed, LABEL_HOLDER, blame->holder);
    return packed.failed ? -ENOMEM : interner_add(blames, packed.bytes, packed.size, ret_id);
}

/* Goes through a stack's functions, innermost first, with those that were inlined. */
typedef struct FrameWalk {
    const WindowFiles *files;
    const WindowFrame *outermost, *frame;
    NamedPlace place;
    uint32_t inlined;
} FrameWalk;

static void walk_begin(FrameWalk *walk, const WaitTables *tables, uint32_t stack)
{
    walk->files = tables->files;
    walk->outermost = interner_key(tables->stacks, stack);
    walk->frame = walk->outermost + interner_key_size(tables->stacks, stack) / sizeof(WindowFrame);
    walk->place.count = walk->inlined = 0;
}

static bool walk_next(FrameWalk *walk, FrameOrigin *ret)
{
    bool needs_frame = walk->inlined >= walk->place.count;
    if (needs_frame && walk->frame == walk->outermost)
        return false;
    walk->frame -= needs_frame;
    const CodeFile *file = walk->files->items[walk->frame->file].file;
    if (needs_frame) {
        names_lookup(walk->frame->offset == FRAME_NO_OFFSET ? NULL : file->names, walk->frame->offset, &walk->place);
        walk->inlined = 0;
    }
    *ret = (FrameOrigin){file->kind, file->path, "", ""};
    if (walk->place.count) {
        ret->function = walk->place.frames[walk->inlined].function;
        ret->source = walk->place.frames[walk->inlined++].source;
    }
    return true;
}

static WaitEvidence read_evidence(const WaitTables *tables, uint32_t stack)
{
    WaitEvidence evidence = {0};
    FrameWalk walk;
    walk_begin(&walk, tables, stack);
    for (FrameOrigin frame; !evidence.is_complete && walk_next(&walk, &frame);)
        wait_evidence_add(&evidence, &frame);
    return evidence;
}

/* The innermost function of the application, or failing that of a library. It is named as a query would name it. */
static void name_holder_function(const WaitTables *tables, uint32_t stack, Buffer *out)
{
    FrameOwner best = OWNED_BY_RUNTIME;
    FrameWalk walk;
    walk_begin(&walk, tables, stack);
    for (FrameOrigin frame; best != OWNED_BY_APPLICATION && walk_next(&walk, &frame);) {
        FrameOwner owner = frame_owner(&frame);
        if (owner <= best)
            continue;
        best = owner;
        buffer_clear(out);
        buffer_printf(out, "%s", *frame.function ? frame.function : path_base(frame.path));
        if (!*frame.function && walk.frame->offset != FRAME_NO_OFFSET)
            buffer_printf(out, "+0x%" PRIx32, walk.place.function_start);
    }
}

static void add_blame_labels(const WaitTables *tables, const StoredBlame *blame, Labels texts, WaitReason reason,
                             Buffer *out)
{
    labels_add(out, LABEL_REASON, wait_reason_name(reason));
    if (reason == REASON_LOCK) {
        SCOPED(buffer_release) Buffer function = {0};
        if (blame->has_holder_stack)
            name_holder_function(tables, blame->holder_stack, &function);
        labels_add(out, LABEL_BLOCKER, labels_get(texts, LABEL_HOLDER));
        labels_add(out, LABEL_WAITED_FOR, buffer_text(&function));
    } else if (reason != REASON_IDLE && reason != REASON_MEMORY) {
        labels_add(out, LABEL_BLOCKER, labels_get(texts, LABEL_BLOCKER));
        labels_add(out, LABEL_WAITED_FOR, labels_get(texts, LABEL_WAITED_FOR));
    }
}

static int label_entry(const WaitTables *tables, const WaitEvidence *evidence, WindowKey *key, Interner *label_sets,
                       Buffer *scratch)
{
    const char *packed = interner_key(tables->blames, key->blame - 1);
    StoredBlame blame;
    memcpy(&blame, packed, sizeof blame);
    Labels texts = {packed + sizeof blame, interner_key_size(tables->blames, key->blame - 1) - sizeof blame};

    buffer_clear(scratch);
    add_blame_labels(tables, &blame, texts, wait_reason_judge(blame.reason, blame.is_on_futex, evidence), scratch);
    Labels labels = {interner_key(label_sets, key->labels), interner_key_size(label_sets, key->labels)};
    LABELS_EACH(name, labels)
        if (!string_equal(name, LABEL_REASON))
            buffer_append(scratch, name, (size_t)(label_value(label_value(name)) - name));
    key->blame = 0;
    return scratch->failed ? -ENOMEM : interner_add(label_sets, scratch->bytes, scratch->size, &key->labels);
}

int wait_labels_apply(const WaitTables *tables, WindowEntries *entries, Interner *label_sets)
{
    if (!tables->blames->count)
        return 0;
    SCOPED(buffer_release) Buffer scratch = {0};
    AUTO(free) StackEvidence *stacks = calloc(tables->stacks->count, sizeof *stacks);
    if (!stacks)
        return -ENOMEM;
    ARRAY_EACH(entry, entries) {
        if (!entry->key.blame)
            continue;
        StackEvidence *stack = &stacks[entry->key.stack];
        if (!stack->is_known)
            *stack = (StackEvidence){true, read_evidence(tables, entry->key.stack)};
        if (label_entry(tables, &stack->evidence, &entry->key, label_sets, &scratch) < 0)
            return -ENOMEM;
    }
    return 0;
}
