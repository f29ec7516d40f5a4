#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void error_format(Error *error, int code, const char *format, ...)
{
    Error written;
    va_list arguments;
    va_start(arguments, format);
    errno = -code;
    vsnprintf(written.message, sizeof written.message, format, arguments);
    va_end(arguments);
    *error = written;
}
