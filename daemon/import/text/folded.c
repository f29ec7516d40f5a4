/* Folded stacks: "root;...;leaf VALUE". */
#include "import/formats.h"
#include "import/samples.h"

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

static Claim folded_claims(Word line)
{
    if (is_comment(line) || !word_decimal(word_take_last(&line), 1, &(uint64_t){0}))
        return CLAIM_NONE;
    line = word_trim(line);
    const char *separator = word_find(line, ";");
    if (separator && separator + 1 < word_end(line) && separator[1] != ' ')
        return CLAIM_LIKELY;
    return line.size && !word_find(line, " ") && !word_find(line, ",") && !is_digit(*line.at) ? CLAIM_FAINT
                                                                                              : CLAIM_NONE;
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

static int folded_read(Import *import, Error *error)
{
    ImportedType *type = import_type(import, word_of("samples"), word_of("count"));
    if (type)
        type->guesses_samples = true;
    import_cover_unknown(import);
    for (Word line; import_next_line(import, &line);) {
        if (!line.size || is_comment(line))
            continue;
        Word written = word_take_last(&line), size = written, stack = word_trim(line);
        uint64_t value, thousandths;
        stack = is_prose(stack, written) ? NO_WORD : stack;
        if (stack.size && word_cut_start(&size, "-") && word_decimal(size, 1, &value))
            return import_refuse_line(import, error,
                                      "its value is negative; import both profiles, and use profctl diff");
        if (stack.size && is_ambiguous(written) && word_decimal(written, 1, &value))
            return import_refuse_line(import, error,
                                      "'%.*s' may have a decimal comma or a separator of thousands; write it without",
                                      WORD_SHOWN(written));
        if (!stack.size || !word_decimal(written, 1, &value)) {
            if (stack.size && written.size > 18 && word_number((Word){written.at, 18}, &value))
                return import_refuse_line(import, error, "its value is 2^63 or more");
            import_skip_line(import);
            continue;
        }
        if (word_decimal(written, 1000, &thousandths) && thousandths != 1000 * value)
            import_note(import, "values with a fraction are rounded");
        push_frames(import, stack);
        import_count(import, type, value, 0);
    }
    return 0;
}

const Importer importer_folded = {"folded", .claims = folded_claims, .read = folded_read};
