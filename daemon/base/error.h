/* A failure's message for people. The code that knows the cause writes it; the caller who decides shows it, once. */
#pragma once

#include "base/macros.h"

typedef struct Error {
    char message[768];
} Error;

/* Writes the message. In `format`, %m stands for `code`; the arguments may include the earlier message. */
void error_format(Error *error, int code, const char *format, ...) PRINTF(3, 4);

/* Writes the message and yields `code`, a negative errno. */
#define error_set(error, code, ...)                                                                                    \
    ({                                                                                                                 \
        int code_ = (code);                                                                                            \
        error_format(error, code_, __VA_ARGS__);                                                                       \
        code_ < 0 ? code_ : -EIO;                                                                                      \
    })

#define error_memory(error) error_set(error, -ENOMEM, "out of memory")
