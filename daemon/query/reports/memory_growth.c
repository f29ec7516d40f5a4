/*
 * A row's growth is that of its living processes together, or that of one which has ended, whichever is largest. So a
 * service that was killed and has started again still shows what it died of.
 *
 * A temporary buffer often touches pages first that the allocator later hands to a leak. Few of all the pages that it
 * touches stay, so functions are ranked by their growth times that share.
 */
#include "query/reports/memory_growth.h"

/* Less than this is a few samples' noise. */
#define LEAST_BYTES (1 * MIB)
#define LEAST_SHARE 0.02

typedef enum Moment {
    AT_START,
    AT_END,
    AT_EXIT,
    IN_BETWEEN, /* all that was touched */
    MOMENT_COUNT,
} Moment;

typedef struct CellKey {
    uint32_t row, pid, name;
} CellKey;

typedef struct FunctionCell {
    double bytes[MOMENT_COUNT];
} FunctionCell;

typedef struct GrowthSums {
    Growth *growth;
    const StringArray *by;
    bool with_lines;
    Interner keys;
    ARRAY(FunctionCell) cells;
    Interner ended; /* of a row and a pid */
    Buffer text;
} GrowthSums;

static void sums_release(GrowthSums *sums)
{
    interner_release(&sums->keys);
    array_release(&sums->cells);
    interner_release(&sums->ended);
    buffer_release(&sums->text);
}

void growth_release(Growth *growth)
{
    interner_release(&growth->rows);
    interner_release(&growth->names);
    array_release(&growth->functions);
}

static int add_sample(GrowthSums *sums, const Profile *profile, const TallyItem *sample, Moment moment)
{
    Labels labels = profile_labels(profile, sample->labels);
    CellKey key = {.pid = (uint32_t)strtoul(labels_get(labels, LABEL_PID), NULL, 10)};
    Buffer *text = &sums->text;
    uint32_t id;
    if (!sample->stack || (moment != AT_EXIT && *labels_get(labels, LABEL_EXIT)))
        return 0;
    buffer_clear(text);
    ARRAY_EACH(name, sums->by)
        labels_add(text, *name, labels_get(labels, *name));
    if (text->failed || interner_add(&sums->growth->rows, buffer_text(text), text->size, &key.row) < 0)
        return -ENOMEM;
    profile_frame_text(profile, profile_location(profile, profile_node(profile, sample->stack)->step), 0,
                       sums->with_lines, text);
    if (text->failed || interner_add(&sums->growth->names, buffer_text(text), text->size, &key.name) < 0 ||
        interner_add(&sums->keys, &key, sizeof key, &id) < 0 || ARRAY_EXTEND(&sums->cells, id + 1) < 0)
        return -ENOMEM;
    sums->cells.items[id].bytes[moment] += (double)sample->value;
    return moment == AT_EXIT ? interner_add(&sums->ended, &key, offsetof(CellKey, name), &id) : 0;
}

static int add_profile(GrowthSums *sums, const Profile *profile, Moment moment)
{
    ARRAY_EACH(sample, &profile->samples)
        if (add_sample(sums, profile, sample, moment) < 0)
            return -ENOMEM;
    return 0;
}

static bool has_garbage_collector(const Profile *profile)
{
    static const char *const marks[] = {"runtime.goexit", "runtime.main", "JavaMain", "JavaCalls::call_helper",
                                        "node::Start"};
    uint32_t id;
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (interner_find(&profile->strings, marks[i], strlen(marks[i]), &id))
            return true;
    return false;
}

static int read_moment(GrowthSums *sums, SelectionRequest selection, Moment moment, PreopenedStore *store,
                       Report *report, Error *error)
{
    static const ProfileType *const types[] = {[AT_START] = &profile_type_resident,
                                               [AT_END] = &profile_type_resident,
                                               [AT_EXIT] = &profile_type_resident_at_exit,
                                               [IN_BETWEEN] = &profile_type_touched};
    Profd__Query flags = PROFD__QUERY__INIT;
    flags.frames = "app";
    Query query = {.selection = selection,
                   .flags = &flags,
                   .group_by = sums->by->items,
                   .group_by_count = sums->by->count,
                   .type = types[moment],
                   .keeps_all_labels = true,
                   .detail = sums->with_lines ? DETAIL_LINES : DETAIL_FUNCTIONS};
    AUTO(profile_free) Profile *profile = NULL;
    int r = query_run(&query, store, &profile, error);
    if (r < 0)
        return r;
    sums->growth->has_collected_heap |= has_garbage_collector(profile);
    if (moment == AT_END) {
        report->range = profile->range;
        report->collected_ns = profile->collected_ns;
        report->quality = EXCHANGE(profile->quality, (Quality){0});
    }
    return add_profile(sums, profile, moment) < 0 ? error_memory(error) : 0;
}

/* The cell's pid if its process has ended, and otherwise 0. */
static uint32_t candidate_of(const GrowthSums *sums, const CellKey *key)
{
    uint32_t id;
    return interner_find(&sums->ended, key, offsetof(CellKey, name), &id) ? key->pid : 0;
}

/* What a process touched has no pid if it lived within one window. */
static double touched_bytes_of(const GrowthSums *sums, uint32_t cell)
{
    CellKey key = *(const CellKey *)interner_key(&sums->keys, cell);
    if (sums->cells.items[cell].bytes[IN_BETWEEN] || !candidate_of(sums, &key))
        return sums->cells.items[cell].bytes[IN_BETWEEN];
    key.pid = 0;
    return interner_find(&sums->keys, &key, sizeof key, &cell) ? sums->cells.items[cell].bytes[IN_BETWEEN] : 0;
}

/* Sums the cells by row, candidate and function. */
static int sum_candidates(const GrowthSums *sums, Interner *keys, Growth *growth)
{
    for (uint32_t cell = 0, id; cell < sums->cells.count; cell++) {
        CellKey key = *(const CellKey *)interner_key(&sums->keys, cell);
        const double *bytes = sums->cells.items[cell].bytes;
        key.pid = candidate_of(sums, &key);
        if (interner_add(keys, &key, sizeof key, &id) < 0 || ARRAY_EXTEND(&growth->functions, id + 1) < 0)
            return -ENOMEM;
        GrownFunction *function = &growth->functions.items[id];
        function->row = key.row;
        function->name = key.name;
        function->grown_bytes += bytes[key.pid ? AT_EXIT : AT_END] - bytes[AT_START];
        function->touched_bytes += touched_bytes_of(sums, cell);
    }
    return 0;
}

typedef struct Candidate {
    uint32_t pid;
    double grown_bytes;
} Candidate;

typedef ARRAY(Candidate) Candidates;

/* Gives each row the one that has grown most. */
static int choose_candidates(const Interner *keys, const Growth *growth, Candidates *chosen)
{
    SCOPED(interner_release) Interner owners = {0};
    SCOPED(array_release) ARRAY(double) totals = {0};
    for (uint32_t i = 0, id; i < growth->functions.count; i++) {
        if (interner_add(&owners, interner_key(keys, i), offsetof(CellKey, name), &id) < 0 ||
            ARRAY_EXTEND(&totals, id + 1) < 0)
            return -ENOMEM;
        const GrownFunction *function = &growth->functions.items[i];
        bool was_there = string_equal(interner_key(&growth->names, function->name), MARKER_BEFORE_PROFD);
        totals.items[id] += was_there ? MINIMUM(function->grown_bytes, 0) : function->grown_bytes;
    }
    if (ARRAY_EXTEND(chosen, growth->rows.count) < 0)
        return -ENOMEM;
    for (uint32_t id = 0; id < totals.count; id++) {
        const CellKey *owner = interner_key(&owners, id);
        if (totals.items[id] > chosen->items[owner->row].grown_bytes)
            chosen->items[owner->row] = (Candidate){owner->pid, totals.items[id]};
    }
    return 0;
}

static int by_row_and_rank(const void *left, const void *right)
{
    const GrownFunction *a = left, *b = right;
    return COMPARE(a->row, b->row) ?: COMPARE(b->rank, a->rank) ?: COMPARE(b->grown_bytes, a->grown_bytes);
}

/* Memory without a stack comes last, unless it is most of the growth. */
static int rank_functions(const GrowthSums *sums, Growth *growth)
{
    SCOPED(interner_release) Interner keys = INTERNER_OF(CellKey);
    SCOPED(array_release) Candidates chosen = {0};
    if (sum_candidates(sums, &keys, growth) < 0 || choose_candidates(&keys, growth, &chosen) < 0)
        return -ENOMEM;
    size_t kept = 0;
    for (uint32_t i = 0; i < growth->functions.count; i++) {
        GrownFunction function = growth->functions.items[i];
        const Candidate *candidate = &chosen.items[function.row];
        const char *name = interner_key(&growth->names, function.name);
        if (((const CellKey *)interner_key(&keys, i))->pid != candidate->pid || candidate->grown_bytes < LEAST_BYTES ||
            function.grown_bytes < MAXIMUM(LEAST_BYTES, LEAST_SHARE * candidate->grown_bytes) ||
            string_equal(name, MARKER_BEFORE_PROFD))
            continue;
        function.rank = function.grown_bytes * grown_function_share(&function);
        if (string_equal(name, MARKER_NOT_SAMPLED) && function.grown_bytes < candidate->grown_bytes / 2)
            function.rank = 0;
        growth->functions.items[kept++] = function;
    }
    growth->functions.count = kept;
    ARRAY_SORT(&growth->functions, by_row_and_rank);
    return 0;
}

int growth_read(const ReportRequest *request, const StringArray *by, PreopenedStore *store, Growth *growth,
                Report *report, Error *error)
{
    SCOPED(sums_release) GrowthSums sums = {growth, by, request->with_lines, .keys = INTERNER_OF(CellKey)};
    for (Moment moment = AT_END; moment < MOMENT_COUNT; moment++) {
        int r = read_moment(&sums, request->selection, moment, store, report, error);
        if (r < 0)
            return r;
    }
    SelectionRequest before = {request->selection.selector, report->range.start_ns - 1, report->range.start_ns,
                               request->selection.now_ns};
    int r = before.since_ns > 0 ? read_moment(&sums, before, AT_START, store, report, error) : 0;
    if (r < 0)
        return r;
    return rank_functions(&sums, growth) < 0 ? error_memory(error) : 0;
}

const GrownFunction *growth_find(const Growth *growth, Labels row, size_t *ret_count)
{
    uint32_t id;
    *ret_count = 0;
    if (!interner_find(&growth->rows, row.bytes, row.size, &id))
        return NULL;
    size_t first = ARRAY_FIRST_PAST(&growth->functions, function, function->row >= id);
    *ret_count = ARRAY_FIRST_PAST(&growth->functions, function, function->row > id) - first;
    return *ret_count ? &growth->functions.items[first] : NULL;
}
