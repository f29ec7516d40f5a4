/*
 * Writes JSON as a stream, since an answer can be larger than memory allows. It keeps track of commas and brackets,
 * and escapes all text, also for the inside of an HTML script element. Text must be printable UTF-8, or newlines.
 *
 * Each value is given with its key, which is NULL in an array and for the outermost value. The caller checks the
 * stream.
 */
#pragma once

#include <stdio.h>

#include "base/macros.h"

/* The white space in one object or array. */
typedef struct JsonLayout {
    const char *before_first, *between, *after_last; /* `between` has the comma. An empty one gets none of these */
    const char *colon;
} JsonLayout;

extern const JsonLayout json_compact;     /* {"a":1,"b":2} */
extern const JsonLayout json_one_line;    /* {"a": 1, "b": 2} */
extern const JsonLayout json_lines;       /* a line for each item, in the outermost value */
extern const JsonLayout json_inner_lines; /* the same, one level further in */
extern const JsonLayout json_bare_lines;  /* a line for each item, not indented */

#define JSON_MAX_DEPTH 8

typedef struct JsonContainer {
    const JsonLayout *layout;
    char closer;
    bool has_items;
} JsonContainer;

/* Set the stream, and zero the others. */
typedef struct JsonWriter {
    FILE *out;
    JsonContainer open[JSON_MAX_DEPTH];
    size_t depth;
    bool breaks_line;
} JsonWriter;

void json_begin_object(JsonWriter *json, const char *key, const JsonLayout *layout);
void json_begin_array(JsonWriter *json, const char *key, const JsonLayout *layout);

/* Ends the innermost object or array. */
void json_end(JsonWriter *json);

/* Ends the outermost one, and the line. */
void json_finish(JsonWriter *json);

void json_put_text(JsonWriter *json, const char *key, const char *text);
void json_put_signed(JsonWriter *json, const char *key, int64_t number);
void json_put_unsigned(JsonWriter *json, const char *key, uint64_t number);
void json_put_null(JsonWriter *json, const char *key);

/* With that many significant digits. JSON has no infinity and no NaN, so those become null. */
void json_put_real(JsonWriter *json, const char *key, double number, int digits);

/* Writes what goes before a value. The caller then writes the value itself to the stream. */
void json_start_value(JsonWriter *json, const char *key);

/* The next value, or the next closing bracket, starts a new line. */
void json_break_line(JsonWriter *json);
