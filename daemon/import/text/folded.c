/* Folded stacks: "root;...;leaf VALUE". A difference, as from difffolded.pl, has two values: before and after. */
#include <assert.h>

#include "import/formats.h"
#include "import/samples.h"

#define MAX_COLUMNS 2

static bool is_comment(Word line)
{
    return word_cut_start(&line, "#") || word_cut_start(&line, "//");
}

/* A stack of one frame may have blanks too, as in "operator new(unsigned long)", but is no sentence. */
static bool is_prose(Word stack, Word value)
{
    if (word_find(stack, ";") || word_find(stack, "::") || word_find(stack, "(") || word_find(stack, "<"))
        return false;
    Word rest = stack;
    size_t words = 0;
    while (word_take_first(&rest).size)
        words++;
    return words > 3 || word_find(stack, ": ") || word_last(stack) == ':' || (words > 1 && word_find(value, "."));
}

static Confidence folded_rate_line(Word line)
{
    if (is_comment(line) || !word_decimal(word_take_last(&line), 1, &(uint64_t){0}))
        return CONFIDENCE_NONE;
    line = word_trim(line);
    const char *separator = word_find(line, ";");
    if (separator && separator + 1 < word_end(line) && separator[1] != ' ')
        return CONFIDENCE_LIKELY;
    return line.size && !word_find(line, " ") && !word_find(line, ",") && !is_digit(*line.at) ? CONFIDENCE_WEAK
                                                                                              : CONFIDENCE_NONE;
}

/* A name may end in a number too, so only a file whose every line has two may be a difference. */
static Confidence folded_diff_rate_line(Word line)
{
    Confidence as_folded = folded_rate_line(line);
    if (as_folded == CONFIDENCE_NONE)
        return CONFIDENCE_NONE;
    word_take_last(&line);
    if (folded_rate_line(line) == CONFIDENCE_NONE)
        return CONFIDENCE_AGAINST;
    return as_folded;
}

static void push_frames(Import *import, Word stack)
{
    Word name;
    import->stack.count = 0;
    while (import->stack.count <= IMPORT_MAX_FRAMES && word_split_last(&stack, ';', &name))
        if (name.size)
            import_push(import, import_function(import, name));
    if (stack.size && import->stack.count <= IMPORT_MAX_FRAMES)
        import_push(import, import_function(import, stack));
}

/* "1,234" may be a little over one, or over a thousand. */
static bool is_ambiguous(Word value)
{
    Word fraction;
    return word_split_last(&value, ',', &fraction) && fraction.size == 3 && value.size <= 3 && *value.at != '0';
}

/* Returns 1 with the value, or 0 if that is no number. */
static int read_value(Import *import, Word written, uint64_t *ret, Error *error)
{
    Word size = written;
    if (word_cut_start(&size, "-") && word_decimal(size, 1, ret))
        return import_refuse_line(import, error, "its value is negative; import both profiles, and use profctl diff");
    if (!word_decimal(written, 1, ret)) {
        if (written.size > 18 && word_number((Word){written.at, 18}, ret))
            return import_refuse_line(import, error, "its value is 2^63 or more");
        return 0;
    }
    if (is_ambiguous(written))
        return import_refuse_line(import, error,
                                  "'%.*s' may have a decimal comma or a separator of thousands; write it without",
                                  WORD_SHOWN(written));

    uint64_t thousandths;
    if (word_decimal(written, 1000, &thousandths) && thousandths != 1000 * *ret)
        import_note(import, "values with a fraction are rounded");
    return 1;
}

/* The types are those of the columns, from the last. Returns 0 for a line of another kind. */
static int take_line(Import *import, Word line, ImportedType *const *types, size_t columns, Error *error)
{
    Word written[MAX_COLUMNS];
    for (size_t i = 0; i < columns; i++)
        written[i] = word_take_last(&line);
    Word stack = word_trim(line);
    if (!stack.size || is_prose(stack, written[0]))
        return 0;

    uint64_t values[MAX_COLUMNS];
    for (size_t i = 0; i < columns; i++) {
        int r = read_value(import, written[i], &values[i], error);
        if (r <= 0)
            return r;
    }
    push_frames(import, stack);
    for (size_t i = 0; i < columns; i++)
        import_count(import, types[i], values[i], 0);
    return 1;
}

static int read_columns(Import *import, size_t columns, Error *error)
{
    static const char *const names[MAX_COLUMNS] = {"samples", "samples_before"};
    ImportedType *types[MAX_COLUMNS];
    assert(columns >= 1 && columns <= MAX_COLUMNS);
    for (size_t i = 0; i < columns; i++) {
        types[i] = import_type(import, word_of(names[i]), word_of("count"));
        if (types[i])
            types[i]->guesses_samples = true;
    }

    import_cover_unknown(import);
    for (Word line; import_next_line(import, &line);) {
        if (!line.size || is_comment(line))
            continue;
        int r = take_line(import, line, types, columns, error);
        if (r < 0)
            return r;
        if (r == 0)
            import_skip_line(import);
    }
    return 0;
}

static int folded_read(Import *import, Error *error)
{
    return read_columns(import, 1, error);
}

static int folded_diff_read(Import *import, Error *error)
{
    return read_columns(import, 2, error);
}

const Importer importer_folded = {"folded", .rate_line = folded_rate_line, .read = folded_read};
const Importer importer_folded_diff = {"folded-diff", .rate_line = folded_diff_rate_line, .read = folded_diff_read};
