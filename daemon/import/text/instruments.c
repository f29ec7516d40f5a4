/*
 * The Deep Copy of a call tree in Instruments. A row is a weight, its share, the own weight or a count, and then a name
 * whose leading spaces give its depth.
 */
#include "base/clock.h"
#include "import/formats.h"
#include "import/text/outline.h"

#define MAX_ROWS 5000000
#define NO_DEPTH SIZE_MAX

/* Weights have three digits or more. Within this share, a row and its parts agree. */
#define ROUNDING 0.02

typedef enum Quantity {
    QUANTITY_NONE,
    QUANTITY_TIME,
    QUANTITY_CYCLES,
    QUANTITY_BYTES,
} Quantity;

static const struct Unit {
    const char *name;
    Quantity quantity;
    uint64_t size;
} units[] = {
    {"ns", QUANTITY_TIME, 1},
    {"µs", QUANTITY_TIME, NS_PER_US},
    {"μs", QUANTITY_TIME, NS_PER_US},
    {"us", QUANTITY_TIME, NS_PER_US},
    {"ms", QUANTITY_TIME, NS_PER_MS},
    {"s", QUANTITY_TIME, NS_PER_S},
    {"min", QUANTITY_TIME, NS_PER_MINUTE},
    {"h", QUANTITY_TIME, NS_PER_HOUR},
    {"cycles", QUANTITY_CYCLES, 1},
    {"Kc", QUANTITY_CYCLES, 1000},
    {"Mc", QUANTITY_CYCLES, 1000000},
    {"Gc", QUANTITY_CYCLES, 1000000000},
    {"Tc", QUANTITY_CYCLES, 1000000000000},
    {"Bytes", QUANTITY_BYTES, 1},
    {"KB", QUANTITY_BYTES, KIB},
    {"MB", QUANTITY_BYTES, MIB},
    {"GB", QUANTITY_BYTES, GIB},
    {"KiB", QUANTITY_BYTES, KIB},
    {"MiB", QUANTITY_BYTES, MIB},
    {"GiB", QUANTITY_BYTES, GIB},
};

typedef struct InstrumentsRow {
    uint64_t weight, second;
    uint32_t name;
    uint32_t column, gap; /* where the second field ends, and the spaces from there or from the last tab to the name */
    bool has_tabs;
} InstrumentsRow;

typedef struct Copy {
    Import *import;
    bool has_counts, has_bare_ms, has_spacer; /* the last is an empty column before the names */
    Quantity quantity;
    Interner names;
    ARRAY(InstrumentsRow) rows;
} Copy;

static void copy_release(Copy *copy)
{
    interner_release(&copy->names);
    array_release(&copy->rows);
}

static Confidence instruments_rate_line(Word line)
{
    line = word_trim(line);
    return (word_cut_end(&line, "Symbol Name") || word_cut_end(&line, "Symbol Names")) &&
                   (word_cut_start(&line, "Weight") || word_cut_start(&line, "Running Time") ||
                    word_cut_start(&line, "Bytes Used"))
               ? CONFIDENCE_CERTAIN
               : CONFIDENCE_NONE;
}

/* Beside the plain one: the figure space, and the narrow one. */
static bool cut_space(Word *rest)
{
    return word_cut_start(rest, " ") || word_cut_start(rest, "\u2007") || word_cut_start(rest, "\u202f");
}

static void cut_blanks(Word *rest)
{
    while (cut_space(rest) || word_cut_start(rest, "\t"))
        continue;
}

/* No figure has three decimals, so a separator before three digits is one of thousands. */
static Word cut_figure(Word *rest, char figure[32])
{
    size_t length = 0;
    for (Word after = *rest; after.size && length < 31; *rest = after) {
        if (is_digit(*after.at)) {
            figure[length++] = *after.at;
            after = word_between(after.at + 1, word_end(after));
            continue;
        }
        bool is_point = word_cut_start(&after, ".") || word_cut_start(&after, ",");
        if (!length || (!is_point && (*after.at == ' ' || !(word_cut_start(&after, "'") || cut_space(&after)))))
            break;
        size_t digits = 0;
        while (digits < after.size && is_digit(after.at[digits]))
            digits++;
        if (digits != 3 && (!is_point || !digits))
            break;
        if (digits != 3)
            figure[length++] = '.';
    }
    return (Word){figure, length};
}

/* With a `bare_size`, it has no unit. */
static bool cut_amount(Copy *copy, Word *rest, uint64_t bare_size, uint64_t *ret)
{
    char digits[32];
    cut_blanks(rest);
    if (word_cut_start(rest, "-")) {
        *ret = 0;
        return true;
    }
    Word figure = cut_figure(rest, digits);
    if (bare_size)
        return word_decimal(figure, bare_size, ret);
    cut_space(rest);
    Word name = word_take_first(rest);
    for (const struct Unit *unit = units; unit < units + COUNT_OF(units); unit++)
        if (word_is(name, unit->name) && word_decimal(figure, unit->size, ret) &&
            (!copy->quantity || copy->quantity == unit->quantity)) {
            copy->quantity = unit->quantity;
            return true;
        }
    return false;
}

static bool take_row(Copy *copy, Word line)
{
    InstrumentsRow row = {0};
    Word rest = line;
    if (!cut_amount(copy, &rest, 0, &row.weight))
        return false;
    Word share = rest;
    cut_blanks(&share);
    cut_figure(&share, (char[32]){0});
    cut_space(&share);
    if (word_cut_start(&share, "%"))
        rest = share;
    uint64_t bare_unit = 0;
    if (copy->has_counts)
        bare_unit = 1;
    else if (copy->has_bare_ms)
        bare_unit = NS_PER_MS;
    if (!cut_amount(copy, &rest, bare_unit, &row.second))
        return false;
    if (!rest.size || !is_blank(*rest.at))
        return false;
    for (const char *at = line.at; at < rest.at; at++)
        row.column += (*at & 0xc0) != 0x80;
    for (; rest.size && is_blank(*rest.at); rest.at++, rest.size--) {
        row.has_tabs |= *rest.at == '\t';
        row.gap = *rest.at == '\t' ? 0 : row.gap + 1;
    }
    if (word_find(rest, "\t"))
        return false;
    if (interner_add(&copy->names, rest.at, rest.size, &row.name) < 0 || ARRAY_PUSH(&copy->rows, row) < 0)
        copy->import->failure = -ENOMEM;
    return true;
}

/* It counts from any base. `stop` is the distance of the tab stops, or 0 if each tab became as many spaces. */
static size_t depth_of(const Copy *copy, const InstrumentsRow *row, uint32_t stop)
{
    if (row->has_tabs || !stop)
        return row->gap;
    uint32_t start = row->column / stop * stop + stop;
    if (copy->has_spacer)
        start = (start + 1) / stop * stop + stop;
    return row->column + row->gap < start ? NO_DEPTH : row->column + row->gap - start;
}

typedef struct OpenRow {
    size_t depth;
    double left, slack;
} OpenRow;

/* The rows that lie more than one level below the one before, or weigh more than their parents have left. */
static size_t count_misfits(const Copy *copy, uint32_t stop)
{
    SCOPED(array_release)
    ARRAY(OpenRow) open = {0};
    size_t misfits = 0;
    ARRAY_EACH(row, &copy->rows) {
        size_t depth = depth_of(copy, row, stop);
        misfits += depth == NO_DEPTH;
        while (open.count && open.items[open.count - 1].depth >= depth)
            open.count--;
        OpenRow *parent = open.count ? &open.items[open.count - 1] : NULL;
        misfits += parent ? depth > parent->depth + 1 || (parent->left -= (double)row->weight) < -parent->slack
                          : depth != depth_of(copy, copy->rows.items, stop);
        double left = (double)row->weight - (copy->has_counts ? 0 : (double)row->second);
        if (ARRAY_PUSH(&open, (OpenRow){depth, left, ROUNDING * (double)row->weight}) < 0)
            break;
    }
    return misfits;
}

/* Where tabs have become spaces, only the tree's own logic tells how wide they were. */
static int choose_stop(const Copy *copy, uint32_t *ret, Error *error)
{
    static const uint32_t stops[] = {0, 8, 4, 2};
    size_t least = SIZE_MAX;
    for (size_t i = 0; i < COUNT_OF(stops) && least; i++) {
        size_t misfits = count_misfits(copy, stops[i]);
        *ret = misfits < least ? stops[i] : *ret;
        least = MINIMUM(least, misfits);
    }
    if (least && !copy->rows.items->has_tabs)
        return error_set(error, -EBADMSG,
                         "its tabs have become spaces, and its rows' depths with them are lost; copy it again");
    return 0;
}

/* "name (123)" */
static bool is_process(Word name, Word *ret_name, uint64_t *ret_pid)
{
    Word pid = word_take_last(&name);
    *ret_name = word_trim(name);
    return ret_name->size && word_cut_start(&pid, "(") && word_cut_end(&pid, ")") && word_number(pid, ret_pid);
}

/* "name 0x1a2b" */
static bool is_thread(Word name, Word *ret_name)
{
    Word id = word_take_last(&name);
    *ret_name = word_trim(name);
    return ret_name->size && word_cut_start(&id, "0x") && word_hexadecimal(id, &(uint64_t){0});
}

static void choose_types(const Copy *copy, Outline *outline)
{
    static const char *const types[][2] = {[QUANTITY_TIME] = {"cpu", "ns"},
                                           [QUANTITY_CYCLES] = {"cycles", "count"},
                                           [QUANTITY_BYTES] = {"space", "bytes"}};
    const char *const *type = types[copy->quantity ?: QUANTITY_TIME];
    outline->types[0] = import_type(copy->import, word_of(type[0]), word_of(type[1]));
    if (outline->types[0])
        outline->types[0]->guesses_samples = copy->quantity == QUANTITY_TIME;
    if (copy->has_counts)
        outline->types[1] = import_type(copy->import, word_of("objects"), word_of("count"));
}

/* A copy begins at whichever row was selected, so it may lack the process and the thread. */
static void add_rows(const Copy *copy, uint32_t stop)
{
    Import *import = copy->import;
    SCOPED(outline_release) Outline outline = {import, .is_inclusive = copy->has_counts};
    choose_types(copy, &outline);
    size_t base = depth_of(copy, copy->rows.items, stop);
    Word process = NO_WORD, own;
    uint64_t pid = 0;
    double roots = 0, selves = 0;
    ARRAY_EACH(row, &copy->rows) {
        Word name = {interner_key(&copy->names, row->name), interner_key_size(&copy->names, row->name)};
        OutlineRow added = {depth_of(copy, row, stop), .values = {copy->has_counts ? row->weight : row->second,
                                                                  copy->has_counts ? row->second : 0}};
        outline_close(&outline, added.depth);
        if (added.depth <= base && is_process(name, &own, &pid))
            import_label_process(import, pid, process = own, NO_WORD);
        else if (added.depth <= base + !!process.size && is_thread(name, &own))
            import_label_process(import, pid, process, own);
        else
            added.frame = import_symbol(import, NO_WORD, FILE_USER, CODE_NAME(name));
        outline_add(&outline, &added);
        roots += added.depth <= base ? (double)row->weight : 0;
        selves += (double)row->second;
    }
    outline_close(&outline, 0);
    if (!copy->has_counts && selves < (1 - ROUNDING) * roots)
        import_note(import, "its rows have only %.0f%% of its weight; it is cut off, or was not made with Deep Copy",
                    100 * selves / roots);
}

static int instruments_read(Import *import, Error *error)
{
    SCOPED(copy_release) Copy copy = {.import = import};
    Word line = NO_WORD;
    while (import_next_line(import, &line) && !instruments_rate_line(line))
        continue;
    if (!instruments_rate_line(line))
        return error_set(error, -EBADMSG, "it has no heading that starts with Weight and ends with Symbol Name");
    copy.has_counts = !word_find(line, "Self");
    copy.has_bare_ms = word_find(line, "(ms)");
    copy.has_spacer = word_last(line) != 's';
    if (copy.has_counts && !word_find(line, "Count"))
        return import_refuse_line(import, error, "it has no column Self Weight; show that, and copy it again");
    while (import_next_line(import, &line)) {
        if (copy.rows.count == MAX_ROWS)
            return import_refuse_line(import, error, "it has more than %d rows", MAX_ROWS);
        if (!line.size || instruments_rate_line(line) || take_row(&copy, line))
            continue;
        /* The rows below a missing one would get the wrong caller. */
        if ((word_find(line, "\t") || word_find(line, "%")) && !import->lines.is_unended)
            return import_refuse_line(import, error, "'%.*s' is not a weight, its share, %s and a name",
                                      WORD_SHOWN(line), copy.has_counts ? "a count" : "an own weight");
        import_skip_line(import);
    }
    uint32_t stop = 0;
    int r = copy.rows.count ? choose_stop(&copy, &stop, error) : 0;
    import_cover_unknown(import);
    if (r == 0 && copy.rows.count)
        add_rows(&copy, stop);
    return r;
}

const Importer importer_instruments = {"instruments", .rate_line = instruments_rate_line, .read = instruments_read};
