#include "import/json_stream.h"

#include <inttypes.h>

#include "import/words.h"

/* The parser holds a whole token. A screenshot is one. */
#define MAX_TOKEN_BYTES (256 * MIB)

#define JSON_BLANKS " \t\r\n"

typedef struct yajl_handle_t Parser;
DEFINE_AUTO(Parser, yajl_free);

static Parser *parser_new(const yajl_callbacks *callbacks, void *context)
{
    Parser *parser = yajl_alloc(callbacks, NULL, context);
    if (!parser)
        return NULL;
    yajl_config(parser, yajl_dont_validate_strings, 1);
    yajl_config(parser, yajl_allow_trailing_garbage, 1);
    return parser;
}

static bool starts_like_json(const char *line)
{
    if (*line != '{' && *line != '[')
        return false;
    const char *next = line + 1 + strspn(line + 1, JSON_BLANKS);
    return strchr(*line == '{' ? "\"}" : "{]", *next);
}

/* The bytes before the first line that starts like JSON, or 0. A NUL follows the head. */
static size_t banner_size(Cursor head)
{
    Word rest = word_between((const char *)head.at, (const char *)head.end);
    word_cut_start(&rest, "\xef\xbb\xbf");
    for (const char *line = rest.at; line; line = strpbrk(line, "\r\n")) {
        line += strspn(line, JSON_BLANKS);
        if (starts_like_json(line))
            return (size_t)(line - (const char *)head.at);
    }
    return 0;
}

static int explain_damage(Parser *parser, uint64_t offset, Error *error)
{
    unsigned char *message = yajl_get_error(parser, false, NULL, 0);
    const char *text = (const char *)message ?: "";
    error_format(error, 0, "its JSON is damaged near byte %" PRIu64 " (%.*s)", offset, (int)strcspn(text, "\n"), text);
    yajl_free_error(parser, message);
    return -EBADMSG;
}

int json_stream_read(JsonStream *stream, Input *input, uint64_t *ret_offset, Error *error)
{
    AUTO(yajl_free) Parser *parser = parser_new(stream->callbacks, stream->context);
    if (!parser)
        return error_memory(error);
    input_skip(input, banner_size(input_peek(input, MIB)));

    uint64_t token_at = 0;
    while (!stream->is_complete) {
        /* A token that is not whole is scanned again with each piece, so those grow with it. */
        Cursor piece = input_peek(input, MAXIMUM(input_offset(input) - token_at, 1));
        size_t size = (size_t)(piece.end - piece.at);
        if (!size)
            return 0;

        uint64_t tokens_before = stream->tokens;
        yajl_status status = yajl_parse(parser, piece.at, size);
        if (status != yajl_status_ok) {
            size_t used = MINIMUM(yajl_get_bytes_consumed(parser), size);
            *ret_offset = input_offset(input) + used;
            if (status == yajl_status_client_canceled)
                return -ECANCELED;
            bool is_at_bracket = used && piece.at[used - 1] == ']';
            stream->is_complete =
                is_at_bracket && stream->takes_last_comma && stream->takes_last_comma(stream->context);
            if (stream->is_complete)
                return 0;
            return explain_damage(parser, *ret_offset, error);
        }

        input->at += size;
        if (stream->tokens != tokens_before)
            token_at = input_offset(input);
        if (input_offset(input) - token_at > MAX_TOKEN_BYTES)
            return error_set(error, -EBADMSG, "the value at byte %" PRIu64 " is longer than %" PRIu64 " MiB", token_at,
                             MAX_TOKEN_BYTES / MIB);
    }
    return 0;
}

/* Keys that several formats have, such as "shared" and "meta", tell nothing. */
static const struct {
    const char *key;
    JsonFormat format;
} telling_keys[] = {
    {"traceEvents", JSON_CHROME},     {"nodes", JSON_CHROME}, {"head", JSON_CHROME},
    {"profiles", JSON_SPEEDSCOPE},    {"libs", JSON_FIREFOX}, {"threads", JSON_FIREFOX},
    {"snapshot", JSON_HEAP_SNAPSHOT},
};

typedef struct KeySearch {
    size_t depth;
    JsonFormat format;
    bool has_meta, has_shared;
} KeySearch;

static int on_object(void *context)
{
    KeySearch *search = context;
    search->depth++;
    return true;
}

static int on_object_end(void *context)
{
    KeySearch *search = context;
    search->depth--;
    return search->depth > 0;
}

static int on_array(void *context)
{
    const KeySearch *search = context;
    return search->depth > 0;
}

static int on_key(void *context, const unsigned char *text, size_t size)
{
    KeySearch *search = context;
    if (search->depth != 1)
        return true;

    Word key = {(const char *)text, size};
    search->has_meta |= word_is(key, "meta");
    search->has_shared |= word_is(key, "shared");
    for (size_t i = 0; i < COUNT_OF(telling_keys); i++)
        if (word_is(key, telling_keys[i].key) && (telling_keys[i].format != JSON_FIREFOX || search->has_meta))
            search->format = telling_keys[i].format;
    return search->format == JSON_OTHER;
}

JsonFormat json_format_of(Cursor head)
{
    static const yajl_callbacks callbacks = {.yajl_start_map = on_object,
                                             .yajl_map_key = on_key,
                                             .yajl_end_map = on_object_end,
                                             .yajl_start_array = on_array};
    KeySearch search = {0};
    AUTO(yajl_free) Parser *parser = parser_new(&callbacks, &search);
    if (!parser)
        return JSON_OTHER;

    head.at += banner_size(head);
    yajl_parse(parser, head.at, (size_t)(head.end - head.at));
    /* speedscope's frames may fill the whole head. */
    if (search.format == JSON_OTHER && search.has_shared && !search.has_meta)
        return JSON_SPEEDSCOPE;
    return search.format;
}
