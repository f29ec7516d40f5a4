/* Parts of a line, which are not copied and need no NUL. Blanks are spaces and tabs. */
#pragma once

#include "base/buffer.h"

typedef struct Word {
    const char *at;
    size_t size;
} Word;

#define NO_WORD ((Word){"", 0})

/* For "%.*s" in a message. */
#define WORD_SHOWN(word) (int)MINIMUM((word).size, 80), (word).at

static inline bool is_blank(char letter)
{
    return letter == ' ' || letter == '\t';
}

static inline bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

static inline Word word_of(const char *text)
{
    return (Word){text, strlen(text)};
}

static inline Word word_in(const Buffer *buffer)
{
    return (Word){buffer_text(buffer), buffer->size};
}

static inline const char *word_end(Word word)
{
    return word.at + word.size;
}

static inline Word word_between(const char *start, const char *end)
{
    return (Word){start, (size_t)(end - start)};
}

/* NUL for an empty one. */
static inline char word_last(Word word)
{
    return (char)(word.size ? word.at[word.size - 1] : '\0');
}

static inline bool word_is(Word word, const char *text)
{
    return word.size == strlen(text) && memcmp(word.at, text, word.size) == 0;
}

/* NULL if it is not there. */
static inline const char *word_find(Word word, const char *text)
{
    return memmem(word.at, word.size, text, strlen(text));
}

/* Each takes that off and says so, if it is there. */
bool word_cut_start(Word *word, const char *start);
bool word_cut_end(Word *word, const char *end);

/* Likewise for a final "+0x1f". `ret_offset` may be NULL. */
bool word_cut_offset(Word *word, uint64_t *ret_offset);

Word word_trim(Word word);

/* Each takes a run without blanks off one end of `rest`, with the blanks before it. Empty if there is none. */
Word word_take_first(Word *rest);
Word word_take_last(Word *rest);

/* Splits it at the last such byte, which is dropped. If there is none, `ret_after` is empty. */
bool word_split_last(Word *word, char separator, Word *ret_after);

/* Each is true if all of the word is such a number, below 2^63. Hexadecimal has no 0x, and may reach 2^64. */
bool word_number(Word word, uint64_t *ret);
bool word_hexadecimal(Word word, uint64_t *ret);

/* A number with or without a fraction after a point or a comma, times `unit` and rounded. */
bool word_decimal(Word word, uint64_t unit, uint64_t *ret);
