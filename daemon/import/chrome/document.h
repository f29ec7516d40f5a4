/* What is of use in a Chrome trace or a V8 profile, read from its JSON. */
#pragma once

#include "import/import.h"

#define DOCUMENT_MAX_ITEMS 20000000
#define DOCUMENT_MAX_DEPTH 10000

#define NO_TIME INT64_MIN

/* An id that is no whole number is a string's, with this bit. */
#define ID_IS_TEXT ((uint64_t)1 << 63)
#define NO_ID UINT64_MAX

/* Texts are ids in the document's strings, where 0 is empty. */
typedef struct ChromeEvent {
    int64_t time_ns, duration_ns; /* or NO_TIME */
    uint64_t pid, tid, id;        /* for a sample of a trace, the id is its node's */
    uint32_t name, category;
    uint32_t argument; /* the name that a metadata event gives, or the series of a counter */
    uint32_t order;    /* in the file */
    double value;      /* of a counter */
    char phase;
    bool has_global_id;
} ChromeEvent;

typedef ARRAY(ChromeEvent) ChromeEvents;

typedef struct V8Node {
    uint64_t id, parent, hits;
    uint64_t bytes; /* in a heap profile */
    uint32_t outer; /* 1 more than the place of the node that it is written in, or 0 */
    uint32_t name, url, line;
} V8Node;

typedef struct V8Child {
    uint32_t node; /* its parent's place */
    uint64_t id;
} V8Child;

/* A profile, or one of the chunks that a trace has of it. */
typedef struct V8Part {
    ChromeEvent event;
    int64_t start_ns, end_ns; /* or NO_TIME */
    ARRAY(V8Node) nodes;
    ARRAY(V8Child) children;
    ARRAY(uint64_t) samples;
    ARRAY(int64_t) deltas_ns, times_ns;
} V8Part;

/* A zeroed one is empty. */
typedef struct Document {
    Interner strings;
    ChromeEvents events; /* of spans, counters and metadata */
    ChromeEvents samples;
    V8Part top; /* a file that is a profile, or the nodes of a trace's own samples */
    ARRAY(V8Part) parts;
    uint64_t other_events, untimed_events;
    bool is_trace, is_heap_profile;
} Document;

void document_release(Document *document);

/* From a file that is cut off it keeps the whole events, with a note. */
int document_read(Import *import, Document *document, Error *error);

static inline Word document_text(const Document *document, uint32_t id)
{
    return (Word){interner_key(&document->strings, id), interner_key_size(&document->strings, id)};
}
