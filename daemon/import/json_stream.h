/* JSON that is parsed as it is read, by yajl, and may follow a banner. Strings are passed on as they are. */
#pragma once

#include <yajl/yajl_parse.h>

#include "import/input.h"

/* Its user sets the first three members, and its callbacks keep the rest up to date. */
typedef struct JsonStream {
    const yajl_callbacks *callbacks;
    void *context;
    bool (*takes_last_comma)(
        void *context); /* or NULL: whether the open array may end with a comma, and the file with it */

    uint64_t tokens;
    bool is_complete; /* the outermost value has ended */
} JsonStream;

/* Parses to the end of the outermost value, or of the input. -ECANCELED with `ret_offset` if a callback returned false.
 */
int json_stream_read(JsonStream *stream, Input *input, uint64_t *ret_offset, Error *error);

typedef enum JsonFormat {
    JSON_OTHER, /* also what is no JSON */
    JSON_CHROME,
    JSON_SPEEDSCOPE,
    JSON_FIREFOX,
    JSON_HEAP_SNAPSHOT,
} JsonFormat;

/* By the keys of the outermost object, as far as the head of a file has them. */
JsonFormat json_format_of(Cursor head);
