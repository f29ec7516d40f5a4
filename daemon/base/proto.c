#include "base/proto.h"

void proto_append(Buffer *out, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    uint8_t *room = size ? buffer_extend(out, size) : NULL;
    if (room)
        protobuf_c_message_pack(message, room);
}
