#include "schema/wire.h"

size_t wire_frame_size(const ProtobufCMessage *message)
{
    return WIRE_HEADER_BYTES + protobuf_c_message_get_packed_size(message);
}

void wire_frame_write(const ProtobufCMessage *message, uint8_t *frame)
{
    size_t size = protobuf_c_message_pack(message, frame + WIRE_HEADER_BYTES);
    for (int i = 0; i < WIRE_HEADER_BYTES; i++)
        frame[i] = (uint8_t)(size >> (24 - 8 * i));
}

uint32_t wire_message_size(const uint8_t header[WIRE_HEADER_BYTES])
{
    return (uint32_t)header[0] << 24 | (uint32_t)header[1] << 16 | (uint32_t)header[2] << 8 | header[3];
}
