/* A stream's file as a row of packets. It holds a part of the file in memory, however large the packets are. */
#pragma once

#include "import/ctf/reader.h"
#include "import/ctf/walk.h"

/* An event or a packet's header that is larger counts as damage. */
#define PACKETS_MAX_HELD_BYTES (64 * MIB)

/* Set the first four members, and zero the rest. Places are in bits from the packet's start. */
typedef struct Packets {
    TraceImport *trace_import;
    Trace *trace;
    TraceFile file;
    bool is_quiet; /* about damage */

    /* The present packet. */
    CtfStreamClass *stream_class;
    uint64_t at, content_end;
    uint64_t clock;
    uint64_t begin_ns, end_ns; /* 0 where it does not say */
    bool is_cut_off;           /* the file ends before its content does */

    /* Its byte N is `bytes[N - held_from]` up to the place `held_end`. Some more can be read, and mean nothing. */
    uint8_t *bytes;
    uint64_t held_from, held_end;

    /* The rest is private. */
    uint64_t offset, next_offset, held_offset, held_size, capacity;
    uint64_t instance, sequence, discarded, sequence_mask, discarded_mask;
    int64_t credit;
    WalkedIntegers integers;
} Packets;

void packets_release(Packets *packets);

/* Frees the memory that can be read again. */
void packets_rest(Packets *packets);

/* Reads the next packet's header. Returns 1, 0 at the end or at damage, which is noted, or a failure. */
int packets_next(Packets *packets);

/*
 * Counts what was lost before the packet, so call it in the order of their times. Returns 1, 0 if the packet was seen
 * before in another file, or -ENOMEM.
 */
int packets_enter(Packets *packets);

/* Frees what packets_enter keeps. */
void packets_forget(TraceImport *trace_import);

/* Some structs in a row, of which any may be NULL, and the fields to keep of each. */
typedef struct Scopes {
    const CtfType *types[3];
    FieldSet wanted[3];
} Scopes;

/*
 * Moves past them. The values go to the import's event, and last until the next call. -EBADMSG if they are malformed or
 * do not end within the content; any other failure has a message.
 */
int packets_walk(Packets *packets, const Scopes *scopes, FieldWalk *ret);

/* Notes that the rest of the packet is lost. */
void packets_note_damage(Packets *packets);

static inline uint64_t packets_time_ns(const Packets *packets, uint64_t cycles)
{
    const CtfMetadata *metadata = &packets->trace->metadata;
    return metadata->frequency_hz == NS_PER_S ? (uint64_t)metadata->offset_ns + cycles
                                              : ctf_scaled_time_ns(metadata, cycles);
}
