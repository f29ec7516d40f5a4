/* Protobuf's mapping to JSON, for the kinds of field that schema/pyroscope.proto has. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/buffer.h"
#include "base/error.h"

/* Appends the message's packed form. Keys may be in either spelling, and unknown ones are ignored. -EINVAL. */
int proto_from_json(const ProtobufCMessageDescriptor *type, const Buffer *json, Buffer *packed, Error *error);

/* Lists are written even when they are empty, since not every reader allows for a missing one. */
void proto_to_json(const ProtobufCMessage *message, Buffer *out);

/* The text is UTF-8. */
void json_append_string(Buffer *out, const char *text);
