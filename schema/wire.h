/* A frame on the socket: a 4-byte big-endian length, then that many bytes of one protobuf message. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "profd.pb-c.h"

#define PROFD_VERSION "0.1.0"
#define PROFD_DEFAULT_SOCKET "/run/profd/profd.sock"

#define WIRE_HEADER_BYTES 4
#define WIRE_MAX_REQUEST_BYTES 65536
#define WIRE_MAX_RESPONSE_BYTES 1048576

/* The size of a message's frame; and the frame, written into that many bytes. */
size_t wire_frame_size(const ProtobufCMessage *message);
void wire_frame_write(const ProtobufCMessage *message, uint8_t *frame);

/* The size of the message that follows a header. */
uint32_t wire_message_size(const uint8_t header[WIRE_HEADER_BYTES]);
