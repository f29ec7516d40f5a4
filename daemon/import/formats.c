#include "import/formats.h"

#include <inttypes.h>

#include "import/unsupported.h"

static const Importer *const importers[] = {&importer_perf,        &importer_esp32,        &importer_pprof,
                                            &importer_speedscope,  &importer_chrome,       &importer_callgrind,
                                            &importer_instruments, &importer_macos_sample, &importer_esp32_report,
                                            &importer_freertos,    &importer_perf_script,  &importer_dtrace,
                                            &importer_bpftrace,    &importer_folded,       &importer_folded_diff};

#define HEAD_BYTES MIB

/* In a serial log, the first table may come late. */
#define LONG_HEAD_BYTES (32 * MIB)

typedef struct Votes {
    uint64_t counts[CONFIDENCE_COUNT], first_line;
} Votes;

typedef struct Poll {
    Votes votes[COUNT_OF(importers)];
    uint64_t lines; /* but for comments and empty ones */
    bool has_noise; /* as a serial line has while a device starts */
} Poll;

static void count_line(Poll *poll, Word line, const Lines *lines)
{
    poll->lines += *line.at != '#';
    for (size_t i = 0; i < COUNT_OF(importers); i++) {
        if (!importers[i]->rate_line)
            continue;
        Confidence confidence = importers[i]->rate_line(line);
        /* The head, or the file, may be cut off in its last line. */
        if (confidence == CONFIDENCE_AGAINST && lines->is_unended)
            confidence = CONFIDENCE_NONE;

        Votes *votes = &poll->votes[i];
        bool is_first_sure = confidence == CONFIDENCE_CERTAIN && !votes->counts[CONFIDENCE_CERTAIN];
        if (is_first_sure || (confidence == CONFIDENCE_LIKELY && !votes->first_line))
            votes->first_line = lines->number;
        votes->counts[confidence]++;
    }
}

static bool is_binary(Cursor head)
{
    return memchr(head.at, '\0', MINIMUM((size_t)(head.end - head.at), KIB));
}

static void take_poll(Cursor head, Poll *poll)
{
    Input held = input_over(head);
    SCOPED(lines_release) Lines lines = {.input = &held};
    *poll = (Poll){.has_noise = is_binary(head)};
    for (Word line; lines_next(&lines, &line);)
        if (line.size)
            count_line(poll, line, &lines);
}

static uint64_t score_of(const Poll *poll, size_t index)
{
    const uint64_t *counts = poll->votes[index].counts;
    uint64_t all = counts[CONFIDENCE_WEAK] + counts[CONFIDENCE_LIKELY];
    if (counts[CONFIDENCE_AGAINST])
        return 0;
    if (counts[CONFIDENCE_CERTAIN])
        return UINT32_MAX;
    if (poll->has_noise && !importers[index]->is_in_logs)
        return 0;
    if (counts[CONFIDENCE_LIKELY] && (importers[index]->is_in_logs || 10 * all >= poll->lines))
        return counts[CONFIDENCE_LIKELY];
    return all && 10 * all >= 9 * poll->lines;
}

/* 1 with the format, 0 if there is none. */
static int choose_by_lines(Cursor head, const Importer **ret, Error *error)
{
    Poll poll;
    take_poll(head, &poll);
    size_t best = 0;
    for (size_t i = 0; i < COUNT_OF(importers); i++)
        best = score_of(&poll, i) > score_of(&poll, best) ? i : best;
    for (size_t i = 0; i < COUNT_OF(importers); i++)
        if (i != best && poll.votes[i].first_line && 2 * score_of(&poll, i) > score_of(&poll, best))
            return error_set(
                error, -EBADMSG, "it may be %s, by line %" PRIu64 ", or %s, by line %" PRIu64 "; choose with --from",
                importers[best]->name, poll.votes[best].first_line, importers[i]->name, poll.votes[i].first_line);
    *ret = importers[best];
    return score_of(&poll, best) > 0;
}

static int refuse(Cursor bytes, const char *names, Error *error)
{
    Word head = word_between((const char *)bytes.at, (const char *)bytes.end);
    if (!head.size)
        return error_set(error, -EBADMSG, "it is empty");
    if (is_binary(bytes))
        return error_set(error, -EBADMSG, "its bytes from offset 0 are not those of any format that profd reads (%s)",
                         names);
    char start[48] = "", clean[sizeof start];
    memcpy(start, head.at, MINIMUM(head.size, sizeof start - 1));
    start[strcspn(start, "\r\n")] = '\0';
    text_clean(start, clean, sizeof clean);
    return error_set(error, -EBADMSG,
                     "its lines are not those of any format that profd reads (%s); line 1 starts with '%s'", names,
                     clean);
}

int formats_choose(const char *name, Input *input, const Importer **ret, Error *error)
{
    SCOPED(buffer_release) Buffer names = {0};
    Cursor head = input_peek(input, HEAD_BYTES);
    /* This comes first, since some of those have lines that pass for another format's. */
    const char *unsupported = unsupported_describe(head);
    if (unsupported && !*name)
        return error_set(error, -EBADMSG, "%s", unsupported);

    for (size_t i = 0; i < COUNT_OF(importers); i++) {
        *ret = importers[i];
        if (*name ? string_equal(name, (*ret)->name) : (*ret)->recognises && (*ret)->recognises(head))
            return 0;
        buffer_printf(&names, "%s%s", i ? ", " : "", (*ret)->name);
    }
    if (*name)
        return error_set(error, -EINVAL,
                         "--from: there is no format '%.80s'; choose %s for a file, and ctf or babeltrace for a folder",
                         name, buffer_text(&names));
    int r = choose_by_lines(head, ret, error);
    if (r == 0 && !input->has_ended)
        r = choose_by_lines(head = input_peek(input, LONG_HEAD_BYTES), ret, error);
    return r ? MINIMUM(r, 0) : refuse(head, buffer_text(&names), error);
}
