#include "gateway/proto_json.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>

#include "base/text.h"

DEFINE_AUTO(json_t, json_decref);

/* Past this, a double no longer holds every whole number. */
#define EXACT_LIMIT 9007199254740992.0

/* No schema may use this number. */
#define RESERVED_FIELD 19000

#define FIELDS_EACH(field, type)                                                                                       \
    for (const ProtobufCFieldDescriptor *field = (type)->fields; field && field < (type)->fields + (type)->n_fields;   \
         field++)

static ShortText key_of(const ProtobufCFieldDescriptor *field)
{
    ShortText key = {""};
    size_t length = 0;
    for (const char *at = field->name; *at && length + 1 < sizeof key.text; at++)
        if (*at != '_')
            key.text[length++] = (char)(at > field->name && at[-1] == '_' ? toupper(*at) : *at);
    return key;
}

static bool read_real(const json_t *value, double *ret)
{
    const char *text = json_string_value(value);
    char *end = NULL;
    *ret = text ? strtod(text, &end) : json_number_value(value);
    return text ? *text && !*end : json_is_number(value);
}

static bool read_whole(const ProtobufCFieldDescriptor *field, const json_t *value, int64_t *ret)
{
    const char *text = json_string_value(value);
    const ProtobufCEnumValue *named = text && field->type == PROTOBUF_C_TYPE_ENUM
                                          ? protobuf_c_enum_descriptor_get_value_by_name(field->descriptor, text)
                                          : NULL;
    char *end = NULL;
    double real;
    errno = 0;
    if (named)
        *ret = named->value;
    else if (text)
        *ret = strtoll(text, &end, 10);
    else
        *ret = json_integer_value(value);
    if (named || json_is_integer(value) || (text && *text && !*end && !errno))
        return true;
    if (!read_real(value, &real) || !(real > -EXACT_LIMIT && real < EXACT_LIMIT))
        return false;
    *ret = (int64_t)real;
    return (double)*ret == real;
}

static int pack_object(const ProtobufCMessageDescriptor *type, json_t *object, Buffer *out, Error *error);

static int pack_value(const ProtobufCFieldDescriptor *field, json_t *value, Buffer *out, Error *error)
{
    SCOPED(buffer_release) Buffer inner = {0};
    ProtobufCWireType wire = PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    int64_t whole;
    double real;
    int r = 0;
    if (field->type == PROTOBUF_C_TYPE_MESSAGE && json_is_object(value))
        r = pack_object(field->descriptor, value, &inner, error);
    else if (field->type == PROTOBUF_C_TYPE_STRING && json_is_string(value))
        buffer_append(&inner, json_string_value(value), json_string_length(value));
    else if (field->type == PROTOBUF_C_TYPE_DOUBLE && read_real(value, &real)) {
        wire = PROTOBUF_C_WIRE_TYPE_64BIT;
        buffer_append(&inner, &real, sizeof real);
    } else if ((field->type == PROTOBUF_C_TYPE_INT64 || field->type == PROTOBUF_C_TYPE_ENUM) &&
               read_whole(field, value, &whole)) {
        wire = PROTOBUF_C_WIRE_TYPE_VARINT;
        buffer_varint(&inner, (uint64_t)whole);
    } else
        return error_set(error, -EINVAL, "the value of %s is not of the right kind", key_of(field).text);
    buffer_varint(out, (uint64_t)field->id << 3 | wire);
    if (wire == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        buffer_varint(out, inner.size);
    buffer_append(out, inner.bytes, inner.size);
    if (r < 0)
        return r;
    return inner.failed || out->failed ? error_memory(error) : 0;
}

static bool has_field(const ProtobufCMessageDescriptor *type, const char *key)
{
    FIELDS_EACH(field, type)
        if (string_equal(key, key_of(field).text) || string_equal(key, field->name))
            return true;
    return false;
}

/* A member that the type lacks becomes an unknown field, as it would in protobuf, unless it is null or {}. */
static void pack_unknown_members(const ProtobufCMessageDescriptor *type, json_t *object, Buffer *out)
{
    for (void *member = json_object_iter(object); member; member = json_object_iter_next(object, member)) {
        const json_t *value = json_object_iter_value(member);
        bool is_empty = json_is_null(value) || (json_is_object(value) && !json_object_size(value));
        if (is_empty || has_field(type, json_object_iter_key(member)))
            continue;
        buffer_varint(out, RESERVED_FIELD << 3 | PROTOBUF_C_WIRE_TYPE_VARINT);
        buffer_varint(out, 1);
    }
}

static int pack_object(const ProtobufCMessageDescriptor *type, json_t *object, Buffer *out, Error *error)
{
    pack_unknown_members(type, object, out);
    FIELDS_EACH(field, type) {
        json_t *value = json_object_get(object, key_of(field).text) ?: json_object_get(object, field->name);
        bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;
        if (!value || json_is_null(value))
            continue;
        if (is_list && !json_is_array(value))
            return error_set(error, -EINVAL, "the value of %s has to be a list", key_of(field).text);
        for (size_t i = 0; i < (is_list ? json_array_size(value) : 1); i++) {
            int r = pack_value(field, is_list ? json_array_get(value, i) : value, out, error);
            if (r < 0)
                return r;
        }
    }
    return 0;
}

int proto_from_json(const ProtobufCMessageDescriptor *type, const Buffer *json, Buffer *packed, Error *error)
{
    json_error_t fault;
    AUTO(json_decref) json_t *object = json_loadb(buffer_text(json), json->size, 0, &fault);
    if (!json_is_object(object))
        return error_set(error, -EINVAL, "the body is no JSON object: %s", object ? "it is a list" : fault.text);
    return pack_object(type, object, packed, error);
}

void json_append_string(Buffer *out, const char *text)
{
    buffer_append(out, "\"", 1);
    for (; *text; text++)
        if ((uint8_t)*text < ' ' || *text == '"' || *text == '\\')
            buffer_printf(out, "\\u%04x", *text);
        else
            buffer_append(out, text, 1);
    buffer_append(out, "\"", 1);
}

/* Appends the value at `place`, and returns its size there. */
static size_t append_value(const ProtobufCFieldDescriptor *field, const void *place, Buffer *out)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        proto_to_json(*(const ProtobufCMessage *const *)place, out);
        return sizeof(void *);
    case PROTOBUF_C_TYPE_STRING:
        json_append_string(out, *(const char *const *)place);
        return sizeof(char *);
    case PROTOBUF_C_TYPE_DOUBLE:
        buffer_printf(out, "%.17g", *(const double *)place);
        return sizeof(double);
    case PROTOBUF_C_TYPE_BOOL:
        buffer_printf(out, "%s", *(const protobuf_c_boolean *)place ? "true" : "false");
        return sizeof(protobuf_c_boolean);
    default:
        buffer_printf(out, field->type == PROTOBUF_C_TYPE_INT64 ? "\"%" PRId64 "\"" : "\"%" PRIu64 "\"",
                      *(const uint64_t *)place);
        return sizeof(uint64_t);
    }
}

void proto_to_json(const ProtobufCMessage *message, Buffer *out)
{
    const char *separator = "";
    buffer_append(out, "{", 1);
    FIELDS_EACH(field, message->descriptor) {
        const char *place = (const char *)message + field->offset;
        bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;
        if (!is_list && field->type == PROTOBUF_C_TYPE_MESSAGE && !*(void *const *)(const void *)place)
            continue;
        buffer_printf(out, "%s\"%s\":%s", EXCHANGE(separator, ","), key_of(field).text, is_list ? "[" : "");
        size_t count = is_list ? *(const size_t *)(const void *)((const char *)message + field->quantifier_offset) : 1;
        place = is_list ? *(const char *const *)(const void *)place : place;
        for (size_t i = 0; i < count; i++) {
            buffer_append(out, ",", i > 0);
            place += append_value(field, place, out);
        }
        buffer_append(out, "]", is_list);
    }
    buffer_append(out, "}", 1);
}
