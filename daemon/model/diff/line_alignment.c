/*
 * There is no source to compare, only the lines that have samples. An edit keeps their order, and moves runs of them
 * by the same distance. So each function's two lists of lines are aligned like two sequences: a pair of lines scores
 * the root of the rate that they have in common, and each change of the distance costs a penalty. The root keeps one
 * hot line from outweighing the pattern of all the others.
 */
#include "model/diff/line_alignment.h"

#include <math.h>

#include "model/profile/calltree.h"

/* Of the most that a function can score. It is more than noise can gain, so lines that have not moved stay where they
 * are. */
#define SHIFT_PENALTY 0.1

/* With fewer on a side, which lines have samples is mostly chance. */
#define LEAST_SAMPLES 20

/* Past this many pairs of lines in one function, its lines stay as they are. */
#define MAX_PAIRS 1000000

#define NO_PAIR UINT32_MAX

typedef struct SampledLine {
    uint32_t number;
    int64_t shift; /* of a line of the base, once it is aligned */
    double rate;   /* with callees */
} SampledLine;

typedef ARRAY(SampledLine) SampledLines;

typedef struct FunctionLines {
    SampledLines base, compared;
    uint64_t base_samples, compared_samples;
    const char *build_id; /* of the first line that was seen */
    bool has_several_builds;
} FunctionLines;

typedef struct Functions {
    Interner keys;
    ARRAY(FunctionLines) all;
    Buffer key;
} Functions;

/* The best alignment that ends with a certain pair. Pairs are numbered base index * compared count + compared index. */
typedef struct PairChain {
    double score;
    uint32_t last_pair;
} PairChain;

static void functions_release(Functions *functions)
{
    ARRAY_EACH(function, &functions->all) {
        array_release(&function->base);
        array_release(&function->compared);
    }
    array_release(&functions->all);
    interner_release(&functions->keys);
    buffer_release(&functions->key);
}

/* Builds are often made in different folders, so only the file's name counts. NULL without memory. */
static FunctionLines *function_of(Functions *functions, const Profile *profile, ProfileLine line)
{
    const ProfileFunction *function = profile_function(profile, line.function);
    Buffer *key = &functions->key;
    buffer_clear(key);
    buffer_printf(key, "%s %s", profile_string(profile, function->name),
                  path_base(profile_string(profile, function->source)));
    uint32_t id;
    if (key->failed || interner_add(&functions->keys, key->bytes, key->size, &id) < 0 ||
        ARRAY_EXTEND(&functions->all, id + 1) < 0)
        return NULL;
    return &functions->all.items[id];
}

static int add_line(SampledLines *lines, uint32_t number, double rate)
{
    size_t at = ARRAY_FIRST_PAST(lines, line, line->number >= number);
    if (at == lines->count || lines->items[at].number != number) {
        if (ARRAY_EXTEND(lines, lines->count + 1) < 0)
            return -ENOMEM;
        memmove(&lines->items[at + 1], &lines->items[at], (lines->count - 1 - at) * sizeof *lines->items);
        lines->items[at] = (SampledLine){.number = number};
    }
    lines->items[at].rate += rate;
    return 0;
}

static void note_build(FunctionLines *function, const char *build_id)
{
    if (!function->build_id)
        function->build_id = build_id;
    if (!*build_id || !string_equal(build_id, function->build_id))
        function->has_several_builds = true;
}

/* The samples that pass through each location. NULL without memory. */
static Cost *sum_locations(const Profile *profile)
{
    AUTO(free) Cost *through = calloc(profile->stacks.nodes.count, sizeof *through);
    AUTO(free) Cost *sums = calloc(profile->locations.count + 1, sizeof *sums);
    if (!through || !sums)
        return NULL;
    ARRAY_EACH(sample, &profile->samples)
        cost_add(&through[sample->stack], (Cost){sample->value, sample->samples});
    for (uint32_t id = (uint32_t)profile->stacks.nodes.count - 1; id > 0; id--) {
        const PathNode *node = profile_node(profile, id);
        cost_add(&through[node->parent], through[id]);
        cost_add(&sums[node->step], through[id]);
    }
    return TAKE(sums);
}

static int gather_lines(Functions *functions, AlignedSide side, bool is_base)
{
    const Profile *profile = side.profile;
    AUTO(free) Cost *sums = sum_locations(profile);
    if (!sums)
        return -ENOMEM;
    for (uint32_t id = 0; id < profile->locations.count; id++) {
        const ProfileLocation *location = profile_location(profile, id);
        for (uint32_t i = 0; i < location->line_count && sums[id].samples; i++) {
            ProfileLine line = location->lines[i];
            if (!line.line)
                continue;
            FunctionLines *function = function_of(functions, profile, line);
            if (!function)
                return -ENOMEM;
            note_build(function, profile_string(profile, profile_file(profile, location->file)->build_id));
            SampledLines *lines = is_base ? &function->base : &function->compared;
            uint64_t *samples = is_base ? &function->base_samples : &function->compared_samples;
            *samples += sums[id].samples;
            if (add_line(lines, line.line, (double)sums[id].value / side.divisor) < 0)
                return -ENOMEM;
        }
    }
    return 0;
}

static double most_score(const SampledLines *lines)
{
    double score = 0;
    ARRAY_EACH(line, lines)
        score += sqrt(line->rate);
    return score;
}

static PairChain better_of(PairChain a, PairChain b)
{
    return b.score > a.score ? b : a;
}

/* Fills `previous` with the pair before each in its best chain, and returns the last pair of the best of all. */
static int find_best_chain(const FunctionLines *function, uint32_t *previous, uint32_t *ret_last_pair)
{
    const SampledLines *base = &function->base, *compared = &function->compared;
    double penalty = SHIFT_PENALTY * fmin(most_score(base), most_score(compared));
    const PairChain empty = {0, NO_PAIR};

    /* For each distance, the best chain that ends at it; for each column, the best that ends at or before it. */
    SCOPED(interner_release) Interner distances = INTERNER_OF(int64_t);
    SCOPED(array_release) ARRAY(PairChain) at_distance = {0}, up_to_column = {0};
    for (size_t j = 0; j < compared->count; j++)
        if (ARRAY_PUSH(&up_to_column, empty) < 0)
            return -ENOMEM;

    for (size_t i = 0; i < base->count; i++) {
        PairChain in_earlier_rows = empty, with_this_row = empty;
        for (size_t j = 0; j < compared->count; j++) {
            int64_t distance = (int64_t)compared->items[j].number - base->items[i].number;
            uint32_t id;
            int is_new = interner_add(&distances, &distance, sizeof distance, &id);
            PairChain unmoved = {distance == 0 ? 0 : -INFINITY, NO_PAIR};
            if (is_new < 0 || (is_new && ARRAY_PUSH(&at_distance, unmoved) < 0))
                return -ENOMEM;

            PairChain shifted = {in_earlier_rows.score - penalty, in_earlier_rows.last_pair};
            PairChain before = better_of(at_distance.items[id], shifted);
            uint32_t pair = (uint32_t)(i * compared->count + j);
            previous[pair] = before.last_pair;
            PairChain chain = {before.score + sqrt(fmin(base->items[i].rate, compared->items[j].rate)), pair};
            at_distance.items[id] = chain;

            in_earlier_rows = up_to_column.items[j];
            with_this_row = better_of(better_of(with_this_row, in_earlier_rows), chain);
            up_to_column.items[j] = with_this_row;
        }
    }
    *ret_last_pair = up_to_column.items[compared->count - 1].last_pair;
    return 0;
}

/* A line without a partner moves with the paired line above it, or else with the first. Returns whether any moved. */
static int align_function(FunctionLines *function)
{
    SampledLines *base = &function->base;
    size_t columns = function->compared.count;
    if (MINIMUM(function->base_samples, function->compared_samples) < LEAST_SAMPLES ||
        base->count * columns > MAX_PAIRS)
        return 0;
    AUTO(free) uint32_t *previous = calloc(base->count * columns, sizeof *previous);
    uint32_t pair;
    if (!previous || find_best_chain(function, previous, &pair) < 0)
        return -ENOMEM;

    bool has_moved = false;
    for (size_t end = base->count; pair != NO_PAIR; pair = previous[pair]) {
        size_t row = pair / columns, first = previous[pair] == NO_PAIR ? 0 : row;
        int64_t shift = (int64_t)function->compared.items[pair % columns].number - base->items[row].number;
        for (size_t i = first; i < end; i++)
            base->items[i].shift = shift;
        end = first;
        has_moved |= shift != 0;
    }
    return has_moved;
}

static int move_location(Functions *functions, Profile *base, uint32_t id, uint32_t *ret_id)
{
    ProfileLocation location;
    memcpy(&location, profile_location(base, id), interner_key_size(&base->locations, id));
    for (ProfileLine *line = location.lines; line < location.lines + location.line_count; line++) {
        const FunctionLines *function = function_of(functions, base, *line);
        if (!function)
            return -ENOMEM;
        size_t at = ARRAY_FIRST_PAST(&function->base, known, known->number >= line->line);
        if (at < function->base.count && function->base.items[at].number == line->line)
            line->line = (uint32_t)MAXIMUM(line->line + function->base.items[at].shift, 1);
    }
    return profile_add_location(base, &location, ret_id);
}

static int move_lines(Functions *functions, Profile *base)
{
    SCOPED(array_release) IdArray moved = {0};
    if (ARRAY_EXTEND(&moved, base->locations.count) < 0)
        return -ENOMEM;
    for (uint32_t id = 0; id < moved.count; id++)
        if (move_location(functions, base, id, &moved.items[id]) < 0)
            return -ENOMEM;
    for (size_t id = 1; id < base->stacks.nodes.count; id++) {
        PathNode *node = &base->stacks.nodes.items[id];
        node->step = moved.items[node->step];
    }
    return 0;
}

ssize_t lines_align(AlignedSide base, AlignedSide compared, Interner *rebuilt)
{
    SCOPED(functions_release) Functions functions = {0};
    if (gather_lines(&functions, base, true) < 0 || gather_lines(&functions, compared, false) < 0)
        return -ENOMEM;

    ssize_t moved_count = 0;
    for (uint32_t id = 0; id < functions.all.count; id++) {
        FunctionLines *function = &functions.all.items[id];
        if (!function->has_several_builds || !function->base.count || !function->compared.count)
            continue;
        uint32_t unused;
        int has_moved = align_function(function);
        if (has_moved < 0 || interner_add_string(rebuilt, interner_key(&functions.keys, id), &unused) < 0)
            return -ENOMEM;
        moved_count += has_moved;
    }
    if (moved_count && move_lines(&functions, base.profile) < 0)
        return -ENOMEM;
    return moved_count;
}
