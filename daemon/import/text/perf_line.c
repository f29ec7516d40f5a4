#include "import/text/perf_line.h"

#include "base/clock.h"

/* perf pads a period to this width, and a thread's number to less. */
#define PERIOD_WIDTH 10

/* A name has 15 bytes, and so at most 8 words, and five fields may follow it. */
#define MAX_WORDS 16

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

/* A name may hold blanks and digits, so the fields are read from the right. */
static bool parse_before_event(Word before, PerfHeading *heading)
{
    Word rest = before, last = word_take_last(&rest), earlier = rest, previous = word_take_last(&earlier);
    uint64_t number;
    if (word_number(last, &heading->period) &&
        (is_time(previous, &number) || is_cpu(previous, &number) ||
         (is_task(previous, &(PerfHeading){0}) && word_trim(earlier).size &&
          (word_find(previous, "/") || word_end(last) - word_end(previous) > PERIOD_WIDTH)))) {
        heading->has_period = true;
        last = word_take_last(&rest);
    }
    if ((heading->has_time = is_time(last, &heading->time_ns)))
        last = word_take_last(&rest);
    if (is_cpu(last, &heading->cpu))
        last = word_take_last(&rest);
    heading->name = word_trim(rest);
    return is_task(last, heading) && heading->name.size;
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
        *ret = (PerfHeading){.event = {word.at, word.size - 1}, .rest = word_trim(rest)};
        if (parse_before_event(word_between(line.at, word.at), ret))
            return true;
    }
    if (!time_end)
        return false;
    /* Without an event's name, what follows the time is a period or a frame. */
    rest = word_between(time_end, word_end(line));
    bool ends_in_period = word_number(word_trim(rest), &(uint64_t){0});
    *ret = (PerfHeading){.event = NO_WORD, .rest = ends_in_period ? NO_WORD : word_trim(rest)};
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
