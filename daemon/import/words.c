#include "import/words.h"

bool word_cut_start(Word *word, const char *start)
{
    size_t size = strlen(start);
    if (word->size < size || memcmp(word->at, start, size) != 0)
        return false;
    *word = (Word){word->at + size, word->size - size};
    return true;
}

bool word_cut_end(Word *word, const char *end)
{
    size_t size = strlen(end);
    if (word->size < size || memcmp(word_end(*word) - size, end, size) != 0)
        return false;
    word->size -= size;
    return true;
}

bool word_cut_offset(Word *word, uint64_t *ret_offset)
{
    Word name = *word, offset;
    uint64_t unused;
    if (!word_split_last(&name, '+', &offset) || !word_cut_start(&offset, "0x") ||
        !word_hexadecimal(offset, ret_offset ?: &unused))
        return false;
    *word = name;
    return true;
}

Word word_trim(Word word)
{
    while (word.size && is_blank(*word.at))
        word = word_between(word.at + 1, word_end(word));
    while (is_blank(word_last(word)))
        word.size--;
    return word;
}

Word word_take_first(Word *rest)
{
    const char *start = rest->at, *end = word_end(*rest);
    while (start < end && is_blank(*start))
        start++;
    const char *at = start;
    while (at < end && !is_blank(*at))
        at++;
    *rest = word_between(at, end);
    return word_between(start, at);
}

Word word_take_last(Word *rest)
{
    while (is_blank(word_last(*rest)))
        rest->size--;
    const char *end = word_end(*rest);
    while (rest->size && !is_blank(word_last(*rest)))
        rest->size--;
    return word_between(word_end(*rest), end);
}

bool word_split_last(Word *word, char separator, Word *ret_after)
{
    const char *found = memrchr(word->at, separator, word->size);
    *ret_after = found ? word_between(found + 1, word_end(*word)) : NO_WORD;
    if (found)
        *word = word_between(word->at, found);
    return found;
}

bool word_number(Word word, uint64_t *ret)
{
    int64_t number = 0;
    for (size_t i = 0; i < word.size; i++)
        if (!is_digit(word.at[i]) || __builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, word.at[i] - '0', &number))
            return false;
    if (word.size)
        *ret = (uint64_t)number;
    return word.size;
}

bool word_hexadecimal(Word word, uint64_t *ret)
{
    uint64_t number = 0;
    for (size_t i = 0; i < word.size; i++) {
        char letter = (char)(word.at[i] | 0x20);
        if (number >> 60 || !(is_digit(word.at[i]) || (letter >= 'a' && letter <= 'f')))
            return false;
        number = number << 4 | (uint64_t)(letter <= '9' ? letter - '0' : letter - 'a' + 10);
    }
    if (word.size)
        *ret = number;
    return word.size;
}

bool word_decimal(Word word, uint64_t unit, uint64_t *ret)
{
    Word digits;
    uint64_t whole, fraction = 0, divisor = 1;
    if (!word_split_last(&word, '.', &digits))
        word_split_last(&word, ',', &digits);
    for (size_t i = 0; i < digits.size; i++)
        if (!is_digit(digits.at[i]))
            return false;
        else if (i < 18)
            fraction = 10 * fraction + (uint64_t)(digits.at[i] - '0'), divisor *= 10;
    if (!word_number(word, &whole))
        return false;
    unsigned __int128 product =
        (unsigned __int128)whole * unit + ((unsigned __int128)fraction * unit + divisor / 2) / divisor;
    if (product <= INT64_MAX)
        *ret = (uint64_t)product;
    return product <= INT64_MAX;
}
