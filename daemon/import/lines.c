#include "import/lines.h"

#include "base/encoding.h"

#define ESCAPE '\033'

void lines_release(Lines *lines)
{
    buffer_release(&lines->mended);
}

/* Whether it is ASCII without NUL and ESC. It looks at eight bytes at a time. */
static bool is_plain(Word text)
{
    const uint64_t ones = 0x0101010101010101;
    uint64_t odd = 0;
    for (size_t at = 0; at < text.size; at += 8) {
        uint64_t bytes = ones;
        if (text.size >= 8)
            memcpy(&bytes, text.at + MINIMUM(at, text.size - 8), 8);
        else
            memcpy(&bytes, text.at, text.size);
        odd |= bytes | (bytes - ones) | ((bytes ^ ESCAPE * ones) - ones);
    }
    return !(odd & 0x80 * ones);
}

/* A terminal's control sequence ends with a letter. */
static bool cut_control(Word *text)
{
    if (*text->at == '\0') {
        *text = word_between(text->at + 1, word_end(*text));
        return true;
    }
    if (!word_cut_start(text, "\033["))
        return false;
    for (bool has_ended = false; text->size && !has_ended; text->at++, text->size--)
        has_ended = *text->at >= '@';
    return true;
}

void lines_mend(Word text, Buffer *out)
{
    while (text.size) {
        if (cut_control(&text))
            continue;
        size_t size = 1;
        while (size < text.size && text.at[size] != '\0' && text.at[size] != ESCAPE)
            size++;
        encoding_append_utf8(out, text.at, size);
        text = word_between(text.at + size, word_end(text));
    }
}

static bool take_raw(Lines *lines, Word *ret)
{
    Input *input = lines->input;
    for (size_t searched = 0;;) {
        Cursor held = input_peek(input, lines->end ? searched + 1 : 64 * KIB);
        size_t size = (size_t)(held.end - held.at);
        /* Old Macs, and some serial monitors, end lines with CR alone. */
        if (!lines->end)
            lines->end = memchr(held.at, '\n', size) || !memchr(held.at, '\r', size) ? '\n' : '\r';
        const uint8_t *end = memchr(held.at + searched, lines->end, size - searched);
        *ret = (Word){(const char *)held.at, end ? (size_t)(end - held.at) : size};
        lines->is_too_long = ret->size > LINES_MAX_BYTES;
        if (lines->is_too_long)
            return false;
        if (end || size == searched) {
            input->at += ret->size + !!end;
            lines->is_unended = !end;
            return end || (size && !input_is_cut_off(input));
        }
        searched = size;
    }
}

bool lines_next(Lines *lines, Word *ret)
{
    Word line;
    if (!take_raw(lines, &line))
        return false;
    lines->number++;
    if (!is_plain(line)) {
        buffer_clear(&lines->mended);
        lines_mend(line, &lines->mended);
        line = word_in(&lines->mended);
        if (lines->mended.failed)
            lines->input->failure = -ENOMEM;
    }
    while (line.size && (*line.at == '\r' || *line.at == '\n'))
        line = word_between(line.at + 1, word_end(line));
    lines->logged_ns = log_prefix_cut(&line);
    /* Beside blanks and CR, that is the Ctrl-Z with which DOS ends a file. */
    while (line.size && ((uint8_t)word_last(line) <= ' '))
        line.size--;
    *ret = line;
    return true;
}
