/*
 * Where the fields of an event of a fixed size lie, so that it is read without a look at its types. With natural
 * alignment that depends on where it starts, so there is a layout for each of eight phases.
 */
#pragma once

#include "import/ctf/metadata.h"
#include "import/ctf/walk.h"

#define LAYOUT_PHASES 8

/* A zeroed one yields 0. */
typedef struct Spot {
    uint64_t mask;
    uint32_t byte;
    uint8_t shift, field;
} Spot;

static inline uint64_t spot_read(const Spot *spot, const uint8_t *start, bool is_big_endian)
{
    return load_word(start + spot->byte, is_big_endian) >> spot->shift & spot->mask;
}

/* For one that starts on a byte. */
static inline uint64_t spot_read_bytes(const Spot *spot, const uint8_t *start, bool is_big_endian)
{
    return is_big_endian ? spot_read(spot, start, true) : load_word(start + spot->byte, false) & spot->mask;
}

/* That of the short form, which the ids below `id_limit` have. A zeroed one is for no id. */
typedef struct HeaderLayout {
    Spot id, timestamp;
    uint64_t id_limit, bytes;
} HeaderLayout;

/* Of the contexts and the payload: three spots for the first, and three for the second. All start on bytes. */
typedef struct EventLayout {
    uint32_t bytes, procname_byte, procname_bytes;
    Spot spots[6];
} EventLayout;

/* Gives the class its layouts: 0 or -ENOMEM. */
int layout_header(const CtfMetadata *metadata, CtfStreamClass *stream);

/* The same; but where the event has no fixed size, or there is no memory, they stay NULL. */
void layout_event(const CtfMetadata *metadata, const CtfStreamClass *stream, CtfEventClass *event);
