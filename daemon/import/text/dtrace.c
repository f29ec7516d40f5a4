/* DTrace's aggregated stacks: keys, then frames with the innermost first, and then a value. */
#include "import/formats.h"
#include "import/samples.h"

static bool is_address(Word word)
{
    return word_cut_start(&word, "0x") && word_hexadecimal(word, &(uint64_t){0});
}

static bool is_frame(Word line)
{
    const char *tick = word_find(line, "`");
    return is_address(line) || (tick && tick > line.at && !word_find(word_between(line.at, tick), ": "));
}

/* bcc's tools print stacks much alike, but end each with "-  name (pid)". */
static bool is_of_bcc(Word line)
{
    return word_is(word_take_first(&line), "-") && word_last(line) == ')';
}

static Confidence dtrace_rate_line(Word line)
{
    if (is_of_bcc(line))
        return CONFIDENCE_AGAINST;
    line = word_trim(line);
    Word rest = line;
    if (word_is(word_take_first(&rest), "CPU") && word_is(word_take_first(&rest), "ID"))
        return word_is(word_trim(rest), "FUNCTION:NAME") ? CONFIDENCE_LIKELY : CONFIDENCE_NONE;
    rest = line;
    return is_frame(line) && !word_number(word_take_last(&rest), &(uint64_t){0}) ? CONFIDENCE_LIKELY : CONFIDENCE_NONE;
}

static Frame frame_of(Import *import, Word line)
{
    const char *tick = word_find(line, "`");
    Word module = word_between(line.at, tick ?: line.at), symbol = tick ? word_between(tick + 1, word_end(line)) : line;
    if (is_address(symbol))
        return import_unnamed(import, FILE_USER, line);
    word_cut_offset(&symbol, NULL);
    return import_symbol(import, module, FILE_USER, CODE_NAME(symbol));
}

/* The banner, and the line of the probe that printed, as in "0  64091  :tick-60s". */
static bool is_heading(Word line)
{
    Word cpu = word_take_first(&line), id = word_take_first(&line);
    return word_is(cpu, "dtrace:") || (word_is(cpu, "CPU") && word_is(id, "ID")) ||
           (word_number(cpu, &(uint64_t){0}) && word_number(id, &(uint64_t){0}) && word_find(line, ":"));
}

static void end_record(Import *import, ImportedType *type, uint64_t value)
{
    import_count(import, type, value, 0);
    import->stack.count = 0;
    buffer_clear(&import->labels);
}

/* A blank line may lie between a record's kernel and user halves, so only a value ends one. */
static int dtrace_read(Import *import, UNUSED Error *error)
{
    ImportedType *type = import_type(import, word_of("samples"), word_of("count"));
    if (type)
        type->guesses_samples = true;
    import_cover_unknown(import);
    for (Word indented; import_next_line(import, &indented);) {
        Word line = word_trim(indented);
        uint64_t value;
        if (!line.size || is_heading(line))
            continue;
        if (word_number(line, &value))
            end_record(import, type, value);
        else if (is_frame(line) || (import->stack.count && is_blank(*indented.at)))
            import_push(import, frame_of(import, line));
        else if (!import->stack.count && is_blank(*indented.at)) {
            word_cut_end(&line, ":");
            import_label(import, word_of("key"), line);
        } else
            import_skip_line(import);
    }
    if (import->stack.count)
        import_note(import, "it is cut off in a stack, which is left out");
    return 0;
}

const Importer importer_dtrace = {"dtrace", .rate_line = dtrace_rate_line, .read = dtrace_read};
