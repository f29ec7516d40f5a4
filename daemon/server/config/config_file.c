#include "server/config/config_file.h"

#include <iconv.h>
#include <ini.h>

#include "base/io.h"

#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

typedef struct ConfigParser {
    ConfigVisit visit;
    void *context;
    Error *error;
    int result;
} ConfigParser;

static int convert_utf16(Buffer *text)
{
    const uint8_t *head = text->bytes;
    const char *encoding = NULL;
    if (text->size >= 2 && ((head[0] == 0xff && head[1] == 0xfe) || (head[0] && !head[1])))
        encoding = "UTF-16LE";
    else if (text->size >= 2 && ((head[0] == 0xfe && head[1] == 0xff) || (!head[0] && head[1])))
        encoding = "UTF-16BE";
    if (!encoding)
        return 0;

    SCOPED(buffer_release) Buffer converted = {0};
    size_t in_left = text->size, out_left = 2 * text->size;
    char *in = (char *)text->bytes, *out = buffer_extend(&converted, out_left);
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return -EILSEQ;
    bool failed = !out || iconv(converter, &in, &in_left, &out, &out_left) == (size_t)-1;
    iconv_close(converter);
    buffer_truncate(&converted, converted.size - out_left);
    converted = EXCHANGE(*text, converted);
    return failed ? -EILSEQ : 0;
}

/* Leaves LF as the only line end, and drops what editors and pasting add unseen. */
static void normalise(char *text)
{
    char *to = text;
    for (const char *from = text; *from;)
        if (string_after(from, BYTE_ORDER_MARK) || string_after(from, "\xe2\x80\x8b" /* zero-width space */))
            from += 3;
        else if (string_after(from, NO_BREAK_SPACE)) {
            *to++ = ' ';
            from += 2;
        } else if (*from == '\r') {
            *to++ = '\n';
            from += from[1] == '\n' ? 2 : 1;
        } else if (*from == '\x1a' && !from[1]) /* DOS's end of file */
            from++;
        else
            *to++ = *from++;
    *to = '\0';
}

static int on_pair(void *context, UNUSED const char *section, const char *key, const char *value)
{
    ConfigParser *reading = context;
    char bare[CONFIG_LINE_MAX_BYTES];
    size_t length = strlen(value);
    bool is_quoted = length >= 2 && strchr("\"'", value[0]) && value[length - 1] == value[0];
    snprintf(bare, sizeof bare, "%.*s", (int)(length - 2 * (size_t)is_quoted), value + is_quoted);
    reading->result = reading->visit(reading->context, key, bare, reading->error);
    return 1;
}

static int read_line(const char *line, ConfigParser *reading)
{
    line += strspn(line, " \t");
    if (strlen(line) >= CONFIG_LINE_MAX_BYTES)
        return error_set(reading->error, -EINVAL, "the line is longer than %d bytes", CONFIG_LINE_MAX_BYTES);
    if (*line == '[' && strncasecmp(line, "[profd]", strlen("[profd]")) != 0)
        return error_set(reading->error, -EINVAL, "unknown section '%.80s'; the file needs none, so remove the line",
                         line);
    if (ini_parse_string(line, on_pair, reading) != 0)
        return error_set(reading->error, -EINVAL,
                         "'%.80s' is not a setting; write key = value, or start a comment with #", line);
    return reading->result;
}

int config_text_read(const char *path, const char *what, Buffer *text, Error *error)
{
    int r = io_read_file(path, CONFIG_FILE_MAX_BYTES, text);
    if (r < 0)
        return error_set(error, r, "cannot read the %s %s: %m; check the path%s", what, path,
                         r == -EFBIG ? " (the limit is 1 MiB)" : "");
    if (!text->size)
        return 0;
    if (convert_utf16(text) < 0 || strlen(buffer_text(text)) != text->size)
        return error_set(error, -EINVAL, "the %s %s is not text; save it as UTF-8", what, path);
    normalise((char *)text->bytes);
    buffer_truncate(text, strlen(buffer_text(text)));
    return 0;
}

int config_file_read(const char *path, ConfigVisit visit, void *context, Error *error)
{
    SCOPED(buffer_release) Buffer text = {0};
    int r = config_text_read(path, "config file", &text, error);
    if (r < 0)
        return r;

    /* Debian's inih takes its options at run time. */
    ini_max_line = CONFIG_LINE_MAX_BYTES + 3;
    ini_inline_comment_prefixes = "#;";
    ConfigParser reading = {visit, context, error, 0};
    char *rest = (char *)text.bytes;
    for (int number = 1; rest; number++)
        if ((r = read_line(strsep(&rest, "\n"), &reading)) < 0)
            return error_set(error, r, "%s:%d: %s", path, number, error->message);
    return 0;
}
