/* How wide text is on a terminal: an East Asian character takes two columns, and a combining accent none. */
#pragma once

#include "base/buffer.h"

/*
 * Loads the C library's table of widths. The others do so too when they need it, so this is only for a process that is
 * about to lose the right to open files. Where the locale C.UTF-8 is not installed, each character takes one column.
 */
void text_columns_prepare(void);

/* The text is printable UTF-8. */
size_t text_columns(const char *text);

typedef struct TextPrefix {
    size_t bytes, columns;
} TextPrefix;

/* The longest start of the text, in whole characters, that takes at most so many columns. */
TextPrefix text_prefix_within(const char *text, size_t columns);

/* Appends text for a table. An id of 64 hexadecimal digits, such as a container's, keeps its first 12. */
void text_append_with_short_ids(Buffer *out, const char *text);
