/* Protobuf messages into buffers. Those that follow each other merge, so a long one can be written item by item. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/buffer.h"

void proto_append(Buffer *out, const ProtobufCMessage *message);

/* Appends a message, of the type that `init` starts, whose repeated `field` holds just the last argument. */
#define PROTO_APPEND_ONE(out, Type, init, field, ...)                                                                  \
    do {                                                                                                               \
        __auto_type one_ = (__VA_ARGS__);                                                                              \
        Type part_ = init;                                                                                             \
        part_.n_##field = 1;                                                                                           \
        part_.field = &one_;                                                                                           \
        proto_append(out, &part_.base);                                                                                \
    } while (0)

static inline ProtobufCBinaryData proto_bytes(const Buffer *buffer)
{
    return (ProtobufCBinaryData){buffer->size, buffer->bytes};
}

/* For AUTO(proto_free), on a pointer to any unpacked message. */
static inline void proto_free_at_exit(void *pointer)
{
    protobuf_c_message_free_unpacked(*(ProtobufCMessage **)pointer, NULL);
}
