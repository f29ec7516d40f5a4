#include "server/config/config_file.h"

#include <ini.h>

#include "base/encoding.h"
#include "base/io.h"

/* DOS ends the last line with Ctrl-Z. */
#define LINE_ENDS "\r\n\x1a"

typedef struct ConfigParser {
    ConfigVisit visit;
    void *context;
    Error *error;
    int result;
} ConfigParser;

static int decode_utf16(const char *encoding, Buffer *text)
{
    AUTO(utf16_decoder_free) Utf16Decoder *decoder = utf16_decoder_new(encoding);
    SCOPED(buffer_release) Buffer decoded = {0};
    uint8_t *to = buffer_extend(&decoded, 2 * text->size);
    if (!decoder || !to)
        return -ENOMEM;
    Cursor from = cursor_over(text->bytes, text->size);
    if (utf16_decoder_step(decoder, &from, &to, decoded.bytes + decoded.size) != 1)
        return -EILSEQ;
    buffer_truncate(&decoded, (size_t)(to - decoded.bytes));
    decoded = EXCHANGE(*text, decoded);
    return 0;
}

static void append_lines(const char *from, Buffer *out)
{
    for (;;) {
        size_t length = strcspn(from, LINE_ENDS);
        encoding_append_utf8(out, from, length);
        from += length;
        if (!*from)
            return;
        buffer_append(out, "\n", 1);
        from = string_after(from, "\r\n") ?: from + 1;
    }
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
    SCOPED(buffer_release) Buffer bytes = {0};
    int r = io_read_file(path, CONFIG_FILE_MAX_BYTES, &bytes);
    if (r < 0)
        return error_set(error, r, "cannot read the %s %s: %m; check the path%s", what, path,
                         r == -EFBIG ? " (the limit is 1 MiB)" : "");
    /* ICU would add 6 MiB to the daemon's resident memory for good, so it is loaded only if there is work for it. */
    if (!encoding_is_ascii(buffer_text(&bytes), bytes.size)) {
        r = encoding_load(error);
        if (r < 0)
            return r;
        const char *utf16 = utf16_detect(cursor_over(bytes.bytes, bytes.size));
        if (utf16)
            r = decode_utf16(utf16, &bytes);
        if (r < 0 || strlen(buffer_text(&bytes)) != bytes.size)
            return error_set(error, -EINVAL, "the %s %s is not text; save it as UTF-8", what, path);
    }
    if (!bytes.size)
        return 0;
    append_lines(buffer_text(&bytes), text);
    return text->failed ? error_memory(error) : 0;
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
    for (int number = 1; rest; number++) {
        r = read_line(strsep(&rest, "\n"), &reading);
        if (r < 0)
            return error_set(error, r, "%s:%d: %s", path, number, error->message);
    }
    return 0;
}
