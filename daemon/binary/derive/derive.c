#include "binary/derive/derive.h"

#include <assert.h>

#include "binary/c_library.h"
#include "binary/derive/prologue.h"
#include "binary/derive/way.h"

#include ARCH_CODE_HEADER

#define MAX_CODE_BYTES (8 * MIB)
#define STEPS_PER_INSTRUCTION 16 /* bounds the guesses that are taken back */
#define ENTRY_INSTRUCTIONS 8
#define NONE UINT32_MAX

typedef struct FlowNode {
    Way way;
    uint32_t target;                    /* of a jump, or NONE */
    uint32_t first_source, next_source; /* the jumps that lead here, as a list */
    bool is_called, is_branched_to;
    bool leads_to_return; /* the backward pass has found its way */
    bool is_last_call;    /* the forward pass has found that nothing of its function follows it */
} FlowNode;

/* An instruction that the forward pass has yet to look at. */
typedef struct Successor {
    uint32_t index;
    Prologue prologue;
} Successor;

typedef struct FlowGraph {
    const OffsetRanges *described;
    Effects effects;
    ARRAY(FlowNode) nodes;
    IdArray reached;             /* by the spreading under way; it has room for all */
    ARRAY(Successor) successors; /* it has room for all, and one more */
    size_t steps_left, code_bytes;
} FlowGraph;

static void graph_release(FlowGraph *graph)
{
    array_release(&graph->effects);
    array_release(&graph->nodes);
    array_release(&graph->reached);
    array_release(&graph->successors);
}

void derived_code_release(DerivedCode *code)
{
    array_release(&code->rows);
    array_release(&code->functions);
}

static int by_start(const void *left, const void *right)
{
    return COMPARE(((const OffsetRange *)left)->start, ((const OffsetRange *)right)->start);
}

/* Old linkers put constants into the same segment, so sections count where there are any. */
static int find_code(const ElfFile *binary, OffsetRanges *code)
{
    GElf_Shdr header;
    OffsetRange range;
    int r = 0;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR &&
            elf_file_code_range(binary, header.sh_addr, header.sh_size, &range.start, &range.end))
            r |= ARRAY_PUSH(code, range);
    bool has_sections = code->count;
    ARRAY_EACH(load, &binary->loads)
        if (!has_sections && elf_file_code_range(binary, load->p_vaddr, load->p_filesz, &range.start, &range.end))
            r |= ARRAY_PUSH(code, range);
    ARRAY_SORT(code, by_start);
    return r;
}

static int decode_gap(FlowGraph *graph, const ElfFile *binary, uint32_t start, uint32_t end)
{
    Cursor file = elf_file_bytes(binary);
    cursor_take(&file, start);
    Cursor gap = end > start && !file.failed ? cursor_take(&file, end - start) : (Cursor){0};
    if (!gap.at || file.failed || arch_is_padding(&(ArchCode){.bytes = gap.at, .size = end - start}) ||
        (graph->code_bytes += end - start) > MAX_CODE_BYTES)
        return 0;
    return effects_decode(gap, start, &graph->effects);
}

static int decode_gaps(FlowGraph *graph, const ElfFile *binary)
{
    SCOPED(array_release) OffsetRanges code = {0};
    const OffsetRange *described = graph->described->items;
    int r = find_code(binary, &code);
    if (r < 0)
        return r;

    size_t next = 0;
    uint32_t at = 0;
    ARRAY_EACH(range, &code) {
        at = MAXIMUM(at, range->start);
        for (; next < graph->described->count && described[next].start < range->end; next++) {
            r = decode_gap(graph, binary, at, described[next].start);
            if (r < 0)
                return r;
            at = MAXIMUM(at, described[next].end);
        }
        r = decode_gap(graph, binary, at, range->end);
        if (r < 0)
            return r;
        at = MAXIMUM(at, range->end);
    }
    return 0;
}

static uint32_t index_at(const FlowGraph *graph, uint32_t offset)
{
    size_t index = ARRAY_FIRST_PAST(&graph->effects, each, each->at >= offset);
    return index < graph->effects.count && graph->effects.items[index].at == offset ? (uint32_t)index : NONE;
}

static void link_jumps(FlowGraph *graph)
{
    FlowNode *nodes = graph->nodes.items;
    ARRAY_EACH(node, &graph->nodes) {
        node->target = NONE;
        node->first_source = NONE;
    }
    for (uint32_t i = 0; i < graph->nodes.count; i++) {
        const Effect *effect = &graph->effects.items[i];
        uint32_t target =
            effect->kind >= EFFECT_CALL && effect->value ? index_at(graph, (uint32_t)effect->value) : NONE;
        if (target != NONE && effect->kind == EFFECT_CALL)
            nodes[target].is_called = true;
        else if (target != NONE) {
            nodes[target].is_branched_to |= effect->kind == EFFECT_BRANCH && target > i;
            nodes[i].target = target;
            nodes[i].next_source = EXCHANGE(nodes[target].first_source, i);
        }
    }
}

static bool is_followed(const FlowGraph *graph, uint32_t index)
{
    const Effect *effect = &graph->effects.items[index];
    return index + 1 < graph->effects.count && effect->at + effect->size == effect[1].at;
}

/* Returns whether that agrees with what is known. */
static bool reach(FlowGraph *graph, uint32_t index, Way after)
{
    Way way = way_before(&graph->effects.items[index], after), *known = &graph->nodes.items[index].way;
    if (known->kind == WAY_UNKNOWN && (way.kind == WAY_REGISTER || way.kind == WAY_LOAD)) {
        *known = way;
        graph->reached.items[graph->reached.count++] = index;
    }
    return !ways_conflict(*known, way);
}

/*
 * Gives a way to all that leads to an instruction. A guess is taken back if it meets a conflict. What follows a call
 * may be the next function, so that is left to a guess of its own.
 */
static bool spread(FlowGraph *graph, uint32_t index, Way after, bool is_guess)
{
    const Effect *effects = graph->effects.items;
    graph->reached.count = 0;
    bool agrees = graph->steps_left && reach(graph, index, after);
    for (size_t i = 0; i < graph->reached.count && (agrees || !is_guess); i++) {
        uint32_t at = graph->reached.items[i];
        const FlowNode *node = &graph->nodes.items[at];
        bool is_after_call = at && effects[at - 1].kind == EFFECT_CALL;
        if (at && effects[at - 1].kind < EFFECT_JUMP && is_followed(graph, at - 1) &&
            !(is_after_call && way_is_at_entry(node->way)))
            agrees &= reach(graph, at - 1, node->way);
        for (uint32_t source = node->first_source; source != NONE; source = graph->nodes.items[source].next_source)
            agrees &= reach(graph, source, node->way);
    }
    graph->steps_left -= MINIMUM(graph->steps_left, graph->reached.count);
    for (size_t i = 0; is_guess && !agrees && i < graph->reached.count; i++)
        graph->nodes.items[graph->reached.items[i]].way.kind = WAY_UNKNOWN;
    return agrees;
}

static uint32_t skip_padding(const FlowGraph *graph, uint32_t index)
{
    while (graph->effects.items[index].kind == EFFECT_PADDING && is_followed(graph, index))
        index++;
    return index;
}

static bool starts_described(const FlowGraph *graph, uint32_t offset)
{
    size_t index = ARRAY_FIRST_PAST(graph->described, each, each->start >= offset);
    return index < graph->described->count && graph->described->items[index].start == offset;
}

/* A computed jump leads into a table's cases, which tend to follow it, or else to another function. */
static void guess(FlowGraph *graph, uint32_t index, bool takes_computed)
{
    const Effect *effect = &graph->effects.items[index];
    const FlowNode *node = &graph->nodes.items[index];
    uint32_t next = is_followed(graph, index) ? skip_padding(graph, index + 1) : NONE;
    Way after = next != NONE ? graph->nodes.items[next].way : (Way){0};
    if (node->way.kind != WAY_UNKNOWN)
        return;
    if (effect->kind == EFFECT_CALL && after.kind && next == index + 1 && !node[1].is_called)
        spread(graph, index, after, true);
    else if (effect->kind == EFFECT_JUMP &&
             (effect->value ? starts_described(graph, (uint32_t)effect->value)
                            : takes_computed && !(after.kind && spread(graph, index, after, true))))
        spread(graph, index, WAY_AT_ENTRY, true);
}

/* Whether the stack grows within the few instructions from this one that a function's start would take for that. */
static bool looks_like_entry(const FlowGraph *graph, uint32_t index)
{
    for (uint32_t at = index; at < index + ENTRY_INSTRUCTIONS; at++) {
        const Effect *effect = &graph->effects.items[at];
        bool moves_stack =
            (effect->kind == EFFECT_ADD || (effect->kind == EFFECT_STORE && effect->step)) && effect->to == ARCH_SP;
        if (effect->kind == EFFECT_PUSH || (moves_stack && effect->value < 0))
            return true;
        if (effect->kind >= EFFECT_CALL || !is_followed(graph, at))
            break;
    }
    return false;
}

/* Whether what follows a call is more of the same function, and not the next one. */
static bool goes_on_after_call(const FlowGraph *graph, uint32_t index)
{
    uint32_t target = (uint32_t)graph->effects.items[index].value;
    uint32_t callee = target ? index_at(graph, target) : NONE;
    if (!is_followed(graph, index) || (callee != NONE && !graph->nodes.items[callee].leads_to_return))
        return false;
    uint32_t next = skip_padding(graph, index + 1);
    const FlowNode *node = &graph->nodes.items[next];
    /* It may be another function's cold part. If it is this one's, the jump brings its way. */
    for (uint32_t source = node->first_source; source != NONE; source = graph->nodes.items[source].next_source)
        if (graph->nodes.items[source].way.kind != WAY_UNKNOWN)
            return false;
    return !node->is_called && !way_is_at_entry(node->way) && !looks_like_entry(graph, next);
}

static void add_successor(FlowGraph *graph, uint32_t index, Prologue prologue)
{
    assert(graph->successors.count < graph->successors.capacity);
    graph->successors.items[graph->successors.count++] = (Successor){index, prologue};
}

/* Gives an instruction its way, and notes what comes after it. Returns whether that agrees with what is known. */
static bool step_forwards(FlowGraph *graph, Successor step)
{
    const Effect *effect = &graph->effects.items[step.index];
    FlowNode *node = &graph->nodes.items[step.index];
    Way way = prologue_way(&step.prologue);
    if (ways_conflict(node->way, way) || (effect->kind == EFFECT_CALL && !prologue_allows_call(&step.prologue)))
        return false;
    if (node->way.kind != WAY_UNKNOWN || way.kind == WAY_UNKNOWN)
        return true;
    node->way = way;
    node->is_last_call = effect->kind == EFFECT_CALL && !goes_on_after_call(graph, step.index);
    graph->reached.items[graph->reached.count++] = step.index;

    prologue_apply(&step.prologue, effect);
    if (node->target != NONE)
        add_successor(graph, node->target, step.prologue);
    if (effect->kind < EFFECT_JUMP && is_followed(graph, step.index) && !node->is_last_call)
        add_successor(graph, step.index + 1, step.prologue);
    return true;
}

/*
 * Takes an instruction for the entry of a function that never returns. It may be a label of a jump table instead, in
 * the middle of a frame. So the guess stands only if the function makes calls, and all with the stack as the ABI has
 * it.
 */
static void guess_entry(FlowGraph *graph, uint32_t index)
{
    graph->reached.count = 0;
    graph->successors.count = 0;
    add_successor(graph, index, PROLOGUE_AT_ENTRY);
    bool agrees = true;
    while (agrees && graph->successors.count)
        agrees = step_forwards(graph, graph->successors.items[--graph->successors.count]);
    graph->steps_left -= MINIMUM(graph->steps_left, graph->reached.count);

    bool makes_calls = false;
    ARRAY_EACH(reached, &graph->reached)
        makes_calls |= graph->effects.items[*reached].kind == EFFECT_CALL;
    if (agrees && makes_calls)
        return;
    ARRAY_EACH(reached, &graph->reached)
        graph->nodes.items[*reached].way.kind = WAY_UNKNOWN;
}

static void solve_forwards(FlowGraph *graph)
{
    ARRAY_EACH(node, &graph->nodes)
        node->leads_to_return = node->way.kind != WAY_UNKNOWN;
    bool can_fall_in = false;
    for (uint32_t i = 0; i < graph->nodes.count && graph->steps_left; i++) {
        const Effect *effect = &graph->effects.items[i];
        const FlowNode *node = &graph->nodes.items[i];
        if (effect->kind != EFFECT_PADDING) {
            bool may_be_entry = node->is_called || (!can_fall_in && !node->is_branched_to);
            if (may_be_entry && node->way.kind == WAY_UNKNOWN)
                guess_entry(graph, i);
            can_fall_in = effect->kind < EFFECT_JUMP && effect->kind != EFFECT_CALL;
        }
        can_fall_in &= is_followed(graph, i);
    }
}

static void solve(FlowGraph *graph)
{
    uint32_t count = (uint32_t)graph->nodes.count;
    graph->steps_left = STEPS_PER_INSTRUCTION * (size_t)count;
    for (uint32_t i = 0; i < count; i++)
        if (graph->effects.items[i].kind == EFFECT_RETURN)
            spread(graph, i, WAY_AT_ENTRY, false);
    for (int round = 0; round < 3; round++)
        for (uint32_t i = count; i-- > 0;)
            guess(graph, i, round > 0);
}

/* A function starts where nothing falls or branches in, and the stack is as a call leaves it. */
static int gather(const FlowGraph *graph, DerivedCode *code)
{
    bool is_open = false, can_fall_in = false;
    int r = 0;
    for (uint32_t i = 0; i < graph->nodes.count && r == 0; i++) {
        const Effect *effect = &graph->effects.items[i];
        const FlowNode *node = &graph->nodes.items[i];
        DerivedRow row = {effect->at, effect->at + effect->size, way_rule(node->way)};
        DerivedRow *last = code->rows.count ? &code->rows.items[code->rows.count - 1] : NULL;
        if (node->way.kind && last && last->end == row.start && memcmp(&last->rule, &row.rule, sizeof row.rule) == 0)
            last->end = row.end;
        else if (node->way.kind)
            r = ARRAY_PUSH(&code->rows, row);

        if (effect->kind != EFFECT_PADDING || can_fall_in) {
            if (way_is_at_entry(node->way) && (node->is_called || (!can_fall_in && !node->is_branched_to))) {
                if (r == 0)
                    r = ARRAY_PUSH(&code->functions, (OffsetRange){row.start, row.end});
                is_open = r == 0;
            } else if (!can_fall_in && !node->way.kind && !node->is_branched_to)
                is_open = false;
            if (is_open)
                code->functions.items[code->functions.count - 1].end = row.end;
            can_fall_in =
                effect->kind < EFFECT_JUMP && (effect->kind != EFFECT_CALL || (node->way.kind && !node->is_last_call));
        }
        if (!is_followed(graph, i)) {
            is_open = false;
            can_fall_in = false;
        }
    }
    return r;
}

int derived_code_read(ElfFile *binary, OffsetRanges *described, DerivedCode *code)
{
    SCOPED(graph_release) FlowGraph graph = {.described = described};
    ARRAY_SORT(described, by_start);
    if (decode_gaps(&graph, binary) < 0 || ARRAY_EXTEND(&graph.nodes, graph.effects.count) < 0 ||
        ARRAY_RESERVE(&graph.reached, graph.effects.count) < 0 ||
        ARRAY_RESERVE(&graph.successors, graph.effects.count + 1) < 0)
        return -ENOMEM;
    link_jumps(&graph);
    solve(&graph);
    /* The forward pass trusts the C ABI. Elsewhere, code without unwind data may keep to its own, as V8's does. */
    if (c_library_of(binary) == C_LIBRARY_WITHIN)
        solve_forwards(&graph);
    return gather(&graph, code);
}
