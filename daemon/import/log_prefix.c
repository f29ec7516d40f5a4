#include "import/log_prefix.h"

#include <ctype.h>

#include "base/clock.h"

#define MAX_PREFIXES 4

static bool fits_shape(char letter, char shape)
{
    switch (shape) {
    case '9':
        return is_digit(letter);
    case '_':
        return is_digit(letter) || letter == ' ';
    case 'A':
        return isalpha((unsigned char)letter);
    case '*':
        return letter && strchr(" T:-/", letter);
    default:
        return letter == shape;
    }
}

/* In a shape, 9 is a digit, _ a digit or a space, A a letter, and * any one of " T:-/". */
static bool cut_shape(Word *word, const char *shape)
{
    size_t size = strlen(shape);
    if (word->size < size)
        return false;
    for (size_t i = 0; i < size; i++)
        if (!fits_shape(word->at[i], shape[i]))
            return false;
    *word = (Word){word->at + size, word->size - size};
    return true;
}

static Word cut_digits(Word *word)
{
    const char *start = word->at;
    while (cut_shape(word, "9"))
        continue;
    return word_between(start, word->at);
}

static bool cut_seconds(Word *word, uint64_t *ret_ns)
{
    const char *start = cut_digits(word).at;
    if (cut_shape(word, ".9") || cut_shape(word, ",9"))
        cut_digits(word);
    return word_decimal(word_between(start, word->at), NS_PER_S, ret_ns);
}

/* "03:12:00.123", with or without a date before it and a zone after it. */
static bool cut_clock(Word *word, int64_t *ret_ns)
{
    Word rest = *word;
    uint64_t hours = 0, minutes = 0, seconds_ns;
    if (!cut_shape(&rest, "9999*99*99*"))
        cut_shape(&rest, "AAA _9 ");
    const char *clock = rest.at;
    if (!(cut_shape(&rest, "99:99:") || cut_shape(&rest, "99-99-")) || !cut_seconds(&rest, &seconds_ns) ||
        seconds_ns > NS_PER_MINUTE + NS_PER_S)
        return false;
    if (!cut_shape(&rest, "Z") && !cut_shape(&rest, "+99:99") && !cut_shape(&rest, "-99:99") &&
        !cut_shape(&rest, "+9999"))
        cut_shape(&rest, "-9999");
    word_number((Word){clock, 2}, &hours);
    word_number((Word){clock + 3, 2}, &minutes);
    *ret_ns = (int64_t)(hours * NS_PER_HOUR + minutes * NS_PER_MINUTE + seconds_ns);
    *word = rest;
    return true;
}

/* Up to a word that ends in a colon, among the next few. */
static bool cut_tag(Word *word, int most_words)
{
    Word rest = *word;
    while (most_words--)
        if (word_last(word_take_first(&rest)) == ':') {
            word_cut_start(&rest, " ");
            *word = rest;
            return true;
        }
    return false;
}

/* "[17-03-22.251]", or the kernel's "[   12.345678] ". */
static bool cut_bracketed(Word *word, int64_t *ret_ns)
{
    if (!word_cut_start(word, "["))
        return false;
    while (word_cut_start(word, " "))
        continue;
    uint64_t uptime_ns;
    const char *start = word->at;
    if (!cut_clock(word, ret_ns)) {
        if (!cut_seconds(word, &uptime_ns) || !memchr(start, '.', (size_t)(word->at - start)))
            return false;
        *ret_ns = (int64_t)uptime_ns;
    }
    if (!word_cut_start(word, "]") || word_cut_start(word, ";"))
        return false;
    word_cut_start(word, " ");
    return true;
}

/* A time by itself, as from a container's log or a serial monitor; or syslog's, with a host and a program. */
static bool cut_bare(Word *word, int64_t *ret_ns)
{
    bool is_syslog = word->size && !is_digit(*word->at);
    if (!cut_clock(word, ret_ns))
        return false;
    if (is_syslog)
        return cut_tag(word, 2);
    return word_cut_start(word, " -> ") || word_cut_start(word, " > ") || word_cut_start(word, " ") ||
           word_cut_start(word, "\t") || !word->size;
}

/* ESP-IDF's "I (27534) TAG: ". */
static bool cut_esp(Word *word, int64_t *ret_ns)
{
    uint64_t uptime_ns;
    if (!cut_shape(word, "A ("))
        return false;
    if (!cut_clock(word, ret_ns)) {
        if (!word_decimal(cut_digits(word), NS_PER_MS, &uptime_ns))
            return false;
        *ret_ns = (int64_t)uptime_ns;
    }
    return word_cut_start(word, ") ") && cut_tag(word, 3);
}

static void cut_level(Word *word)
{
    static const char *const levels[] = {"INFO", "[INFO]", "INFO:", "DEBUG", "[DEBUG]", "DEBUG:"};
    Word rest = *word;
    Word first = word_take_first(&rest);
    for (size_t i = 0; i < COUNT_OF(levels); i++)
        if (first.at == word->at && word_is(first, levels[i]) && (word_cut_start(&rest, " ") || !rest.size))
            *word = rest;
}

int64_t log_prefix_cut(Word *line)
{
    int64_t time_ns = LOG_NO_TIME;
    for (int i = 0; i < MAX_PREFIXES && line->size > 3 && !is_blank(*line->at); i++) {
        Word rest = *line;
        int64_t found_ns;
        bool has_prefix;
        if (*rest.at == '[')
            has_prefix = cut_bracketed(&rest, &found_ns);
        else if (rest.at[2] == '(')
            has_prefix = cut_esp(&rest, &found_ns);
        else
            has_prefix = cut_bare(&rest, &found_ns);
        if (!has_prefix)
            break;
        cut_level(&rest);
        *line = rest;
        time_ns = found_ns;
    }
    return time_ns;
}
