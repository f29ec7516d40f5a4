/* The target for the gateway's routes. libmicrohttpd has taken the request apart, and the fixtures' store answers. */
#include <microhttpd.h>

#include "gateway/exchange.h"
#include "tests/fuzz/rig.h"
#include "tests/fuzz/targets.h"

/* Headers and parameters alike: each name, and then its value. */
static StringArray values;

/* These two stand in for the library's. */
const char *MHD_lookup_connection_value(UNUSED struct MHD_Connection *connection, UNUSED enum MHD_ValueKind kind,
                                        const char *key)
{
    for (size_t i = 0; i < values.count; i += 2)
        if (string_equal(values.items[i], key))
            return values.items[i + 1];
    return NULL;
}

int MHD_get_connection_values(UNUSED struct MHD_Connection *connection, enum MHD_ValueKind kind,
                              MHD_KeyValueIterator visit, void *context)
{
    size_t i = 0;
    while (i < values.count && visit(context, kind, values.items[i], values.items[i + 1]) == MHD_YES)
        i += 2;
    return (int)(i / 2);
}

/* A worker's output ends in messages that are each followed by their size. Takes the one that ends at `*end`. */
static Cursor take_trailer(const Buffer *output, size_t *end)
{
    uint32_t size;
    REQUIRE(*end >= sizeof size);
    memcpy(&size, output->bytes + *end - sizeof size, sizeof size);
    *end -= sizeof size + size;
    return cursor_over(output->bytes + *end, size);
}

/* The linker puts it in place of the real one. */
int __wrap_ask(const ProtobufCMessage *command, Deadline deadline, Answer *answer, Error *error);
int __wrap_ask(const ProtobufCMessage *command, UNUSED Deadline deadline, Answer *answer, Error *error)
{
    SCOPED(buffer_release) Buffer packed = {0};
    const ProtobufCMessageDescriptor *all = &profd__request__descriptor;
    for (const ProtobufCFieldDescriptor *field = all->fields; field < all->fields + all->n_fields; field++)
        if (field->descriptor == command->descriptor)
            buffer_varint(&packed, field->id << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    size_t size = protobuf_c_message_get_packed_size(command);
    buffer_varint(&packed, size);
    protobuf_c_message_pack(command, buffer_extend(&packed, size));
    if (!query_fixtures(bytes_in(&packed), &answer->data))
        return error_set(error, -EINVAL, "refused");

    size_t end = answer->data.size;
    take_trailer(&answer->data, &end); /* the QueryFindings, which are for the daemon */
    Cursor done = take_trailer(&answer->data, &end);
    answer->done = profd__done__unpack(NULL, size_of(done), done.at);
    REQUIRE(answer->done);
    buffer_truncate(&answer->data, end);
    return 0;
}

/* The parts are the path, the body, and then each NAME=VALUE. */
bool fuzz_gateway(Cursor input, UNUSED const char *variant)
{
    static const struct {
        const char *path;
        int (*serve)(Exchange *exchange, Error *error);
    } routes[] = {{"export", serve_export},          {"diff", serve_diff},         {"series", serve_series},
                  {"counters", serve_counters},      {"list", serve_list},         {"explain", serve_explain},
                  {"report", serve_report},          {"overview", serve_overview}, {"render", serve_render},
                  {"render-diff", serve_render_diff}};
    AUTO(free) char *path = text_of(take_part(&input));
    Cursor body = take_part(&input);
    Exchange exchange = {.path = path, .body = {.bytes = (uint8_t *)text_of(body), .size = size_of(body)}};
    while (cursor_has_more(&input)) {
        AUTO(free) char *pair = text_of(take_part(&input));
        char *value = pair;
        strsep(&value, "=");
        REQUIRE(strings_push(&values, pair) == 0 && strings_push(&values, value ?: "") == 0);
    }
    size_t row = 0;
    while (row < COUNT_OF(routes) && !string_equal(routes[row].path, path))
        row++;
    int r = (row < COUNT_OF(routes) ? routes[row].serve : serve_connect)(&exchange, &(Error){""});
    buffer_release(&exchange.body);
    buffer_release(&exchange.reply);
    strings_release(&exchange.headers);
    strings_release(&values);
    return r == 0;
}
