/* What a trace's metadata file says: its clock, its streams and its events. */
#pragma once

#include "import/ctf/types.h"

#define CTF_MAX_METADATA_BYTES (64 * MIB)

/* Any type may be NULL. */
typedef struct CtfEventClass {
    uint64_t stream_id, id;
    const CtfType *context, *fields;
    const TraceEventMeaning *meaning; /* or NULL */
    FieldSet contexts;                /* its own and its stream's */

    /* For layout.h. */
    bool is_laid_out;
    struct EventLayout *layouts;
} CtfEventClass;

typedef struct CtfStreamClass {
    uint64_t id;
    const CtfType *packet_context, *event_header, *event_context;
    CtfEventClass *events; /* in the order of their ids */
    size_t event_count;
    SourceSet sources;
    bool has_meaning; /* in some event */

    struct HeaderLayout *layouts; /* for layout.h */
} CtfStreamClass;

/* Who wrote a trace. What is unknown is empty or 0. */
typedef struct TraceIdentity {
    char uuid[40], boot[40], host[256];
    char procname[32]; /* these two only with buffers for each process */
    uint32_t pid;
} TraceIdentity;

typedef struct CtfMetadata {
    TraceIdentity identity;
    bool is_big_endian, is_ctf_2;
    bool is_packed;                   /* no type is aligned to more than a byte */
    bool is_cut_off;                  /* within its last declaration, which is left out */
    bool has_meaning;                 /* in some event */
    const TraceEventMeaning *unusual; /* or NULL: an event that is left out, since it lacks a field */
    SourceSet sources;
    uint64_t frequency_hz;
    int64_t offset_ns;
    const CtfType *packet_header;
    ARRAY(CtfStreamClass) streams; /* in the order of their ids */
    ARRAY(CtfEventClass) events;
    CtfTypes types;
} CtfMetadata;

/*
 * Fills a zeroed one, which is to be released in any case, from a whole file. -ENODATA if that is empty. -ENOTSUP, with
 * the reason, if it is left to Babeltrace; the identity and the sources are then set as far as they are known.
 */
int ctf_metadata_read(Buffer *file, CtfMetadata *metadata, Error *error);
void ctf_metadata_release(CtfMetadata *metadata);

/* NULL for an unknown id. */
CtfStreamClass *ctf_stream_class(const CtfMetadata *metadata, uint64_t id);
CtfEventClass *ctf_event_class(const CtfStreamClass *stream, uint64_t id);

/* Since the epoch. It wraps around for absurd values. */
uint64_t ctf_scaled_time_ns(const CtfMetadata *metadata, uint64_t cycles);
