/* Text from untrusted places, and numbers as people write and read them. */
#pragma once

#include "base/macros.h"

/* A short formatted value, returned by value so that it can stand in an argument list. */
typedef struct ShortText {
    char text[48];
} ShortText;

/* Copies `raw` as printable UTF-8: every other byte becomes \xNN. Cuts between characters to fit; returns the length.
 */
size_t text_clean(const char *raw, char *clean, size_t capacity);

/* Parses a whole decimal number from `least` to `most`: -EINVAL if it is none, -ERANGE if it lies outside. */
int text_parse_number(const char *text, uint64_t least, uint64_t most, uint64_t *ret);

/* Parses digits with an optional fraction, and finds what follows them and any spaces. Without digits, -1. */
double text_parse_decimal(const char *text, const char **ret_rest);

/* Parses "512MiB" or "1.5 G". K, M, G and T, also with iB, are powers of 1024; with B alone, of 1000. At most 1 EiB. */
int text_parse_bytes(const char *text, uint64_t *ret);

/* "1.5 MiB" */
ShortText text_from_bytes(uint64_t bytes);
