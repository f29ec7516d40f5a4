#include "import/text/perf_line.h"

#include <ctype.h>

#include "base/clock.h"

/* perf pads a period to this width, and a thread's number to less. */
#define PERIOD_WIDTH 10

/* It pads a sample's address to 16 digits, after a blank. */
#define ADDRESS_WIDTH 17

/* A name has 15 bytes, and so at most 8 words, and eight more may follow it. */
#define MAX_WORDS 16

/* These bound the search for a frame among a heading's other fields. */
#define MAX_REST_BYTES (16 * KIB)
#define MAX_PLACE_WORDS 256

static bool is_time(Word word, uint64_t *ret_ns)
{
    return word_cut_end(&word, ":") && (word_find(word, ".") || word_find(word, ",")) &&
           word_decimal(word, NS_PER_S, ret_ns) && *ret_ns < (uint64_t)1 << 61;
}

static bool is_cpu(Word word, uint64_t *ret)
{
    return word_cut_start(&word, "[") && word_cut_end(&word, "]") && (word_is(word, "-01") || word_number(word, ret));
}

static bool is_id(Word word, uint64_t *ret)
{
    return word_is(word, "-1") || word_number(word, ret);
}

/* A lone number is the thread's. */
static bool is_task(Word word, PerfHeading *heading)
{
    Word tid;
    if (!word_split_last(&word, '/', &tid))
        return is_id(word, &heading->tid);
    return is_id(word, &heading->pid) && is_id(tid, &heading->tid);
}

static bool has_only(Word word, const char *letters)
{
    for (size_t i = 0; i < word.size; i++)
        if (!word.at[i] || !strchr(letters, word.at[i]))
            return false;
    return word.size;
}

/* Of -F +tod: "2026-12-25 03:12:00.000100". */
static bool cut_time_of_day(Word *rest)
{
    Word before = *rest;
    Word time = word_take_last(&before);
    if (!word_find(time, ":") || !has_only(time, "0123456789:.,"))
        return false;
    Word date = word_take_last(&before);
    if (date.size != strlen("2026-12-25") || !has_only(date, "0123456789-"))
        return false;
    *rest = before;
    return true;
}

/* Of -F +misc: letters for the kernel, user code, a hypervisor, and a guest's kernel and user code. */
static bool cut_mode(Word *rest)
{
    Word before = *rest;
    if (!has_only(word_take_last(&before), "KUHGg"))
        return false;
    *rest = before;
    return true;
}

static bool cut_notes(Word *rest)
{
    bool has_time_of_day = cut_time_of_day(rest);
    bool has_mode = cut_mode(rest);
    return has_time_of_day || has_mode;
}

/* Whether a number that follows `before` is a period, and not the thread's. */
static bool is_period(Word before, Word number)
{
    Word earlier = before;
    Word previous = word_take_last(&earlier);
    if (is_time(previous, &(uint64_t){0}))
        return true;

    bool has_notes = cut_notes(&before);
    previous = word_take_last(&before);
    if (is_cpu(previous, &(uint64_t){0}))
        return true;
    if (!is_task(previous, &(PerfHeading){0}) || !word_trim(before).size)
        return false;
    return has_notes || word_find(previous, "/") || word_end(number) - word_end(previous) > PERIOD_WIDTH;
}

/* A name may hold blanks and digits, so the fields are read from the right. */
static bool parse_before_event(Word rest, PerfHeading *heading)
{
    Word before = rest;
    Word last = word_take_last(&before);
    heading->has_period = word_number(last, &heading->period) && is_period(before, last);
    if (heading->has_period) {
        rest = before;
        last = word_take_last(&before);
    }
    heading->has_time = is_time(last, &heading->time_ns);
    if (heading->has_time)
        rest = before;

    cut_notes(&rest);
    last = word_take_last(&rest);
    if (is_cpu(last, &heading->cpu))
        last = word_take_last(&rest);
    heading->name = word_trim(rest);
    return is_task(last, heading) && heading->name.size;
}

/* As in "cycles:u", "sched:sched_switch" and "cpu/event=0x3c/". A few, such as 9p's, start with a digit. */
static bool is_event(Word word)
{
    if (!word.size || !(isalnum((unsigned char)*word.at) || *word.at == '_'))
        return false;
    return !has_only(word, "0123456789:.,-");
}

bool perf_heading_parse(Word line, PerfHeading *ret)
{
    Word rest = line;
    const char *time_end = NULL;
    for (int i = 0; i < MAX_WORDS && rest.size; i++) {
        Word word = word_take_first(&rest);
        if (word_last(word) != ':')
            continue;
        if (is_time(word, &(uint64_t){0})) {
            time_end = rest.at;
            continue;
        }
        *ret = (PerfHeading){.event = {word.at, word.size - 1}, .rest = rest};
        if (is_event(ret->event) && parse_before_event(word_between(line.at, word.at), ret))
            return true;
    }
    if (!time_end)
        return false;
    /* Without an event's name, what follows the time is a period or a frame. */
    rest = word_between(time_end, word_end(line));
    bool ends_in_period = word_number(word_trim(rest), &(uint64_t){0});
    *ret = (PerfHeading){.event = NO_WORD, .rest = ends_in_period ? NO_WORD : rest};
    return parse_before_event(ends_in_period ? line : word_between(line.at, time_end), ret);
}

/* Symbols and paths may both hold parentheses, so the module is the last balanced pair after a blank. */
static bool cut_module(Word *rest, Word *ret)
{
    Word before = *rest;
    if (word_last(before) != ')')
        return false;
    int depth = 0;
    do {
        depth += (word_last(before) == ')') - (word_last(before) == '(');
    } while (--before.size && depth);
    if (depth || (before.size && !is_blank(word_last(before))))
        return false;
    *ret = word_between(word_end(before) + 1, word_end(*rest) - 1);
    *rest = word_trim(before);
    return true;
}

bool perf_place_parse(Word line, PerfPlace *ret)
{
    *ret = (PerfPlace){.module = NO_WORD};
    if (!word_hexadecimal(word_take_first(&line), &ret->address))
        return false;
    ret->symbol = word_trim(line);
    ret->has_module = cut_module(&ret->symbol, &ret->module);
    word_cut_offset(&ret->symbol, NULL);
    word_cut_end(&ret->module, " (deleted)");
    if (word_is(ret->symbol, "[unknown]"))
        ret->symbol = NO_WORD;
    if (word_is(ret->module, "[unknown]") || word_is(ret->module, "inlined"))
        ret->module = NO_WORD;
    return true;
}

/* Each starts a field that follows the frames. */
static const char *const trailer_tags[] = {"ABI:", "ilen: ", "insn: ", "IPC: "};

/* A physical address, a page's size, or an entry of a branch stack. */
static bool is_untagged_trailer(Word word)
{
    if (word_is(word, "N/A") || word_hexadecimal(word, &(uint64_t){0}))
        return true;
    if (is_digit(*word.at) && has_only(word, "0123456789KMGTB"))
        return true;
    return word_cut_start(&word, "0x") && word_find(word, "/0x");
}

static bool starts_with_trailer_tag(Word text)
{
    for (size_t i = 0; i < COUNT_OF(trailer_tags); i++)
        if (word_cut_start(&text, trailer_tags[i]))
            return true;
    return false;
}

bool perf_line_is_trailer(Word line)
{
    line = word_trim(line);
    while (line.size && !starts_with_trailer_tag(line)) {
        if (!is_untagged_trailer(word_take_first(&line)))
            return false;
        line = word_trim(line);
    }
    return true;
}

/* The last number that is padded as an address is, and has a name after it. A data address may come before it. */
static const char *find_address(Word text)
{
    const char *found = NULL;
    while (text.size) {
        const char *start = text.at;
        Word word = word_take_first(&text);
        bool is_padded = word_end(word) - start >= ADDRESS_WIDTH && word_hexadecimal(word, &(uint64_t){0});
        if (is_padded && !perf_line_is_trailer(text))
            found = word.at;
    }
    return found;
}

/* The first word is the address, and the second its name, whatever they look like. */
static Word without_trailer(Word text)
{
    Word rest = text;
    word_take_first(&rest);
    word_take_first(&rest);
    for (size_t words = 0; words < MAX_PLACE_WORDS && !perf_line_is_trailer(rest); words++)
        word_take_first(&rest);
    if (!perf_line_is_trailer(rest))
        return text;
    return word_between(text.at, rest.at);
}

bool perf_heading_place(const PerfHeading *heading, PerfPlace *ret)
{
    Word text = heading->rest;
    text.size = MINIMUM(text.size, MAX_REST_BYTES);
    const char *address = find_address(text);
    text = word_between(address ?: text.at, word_end(text));
    if (!perf_place_parse(without_trailer(text), ret))
        return false;
    /* Without a module, only the padding tells a frame from a tracepoint's fields. A data source is padded too. */
    return ret->has_module || (address && ret->symbol.size && *ret->symbol.at != '|');
}
