/* How far an answer can be trusted. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"

typedef struct TimeRange {
    int64_t start_ns, end_ns;
} TimeRange;

typedef ARRAY(TimeRange) TimeRanges;

typedef struct LostSamples {
    char reason[32];
    uint64_t samples;
} LostSamples;

/* Events whose other half is missing. */
typedef struct Unmatched {
    bool is_of_spans, is_of_heaps; /* which of them the answer is about */
    uint64_t starts, ends;
    uint64_t releases; /* of blocks that were not seen to be allocated */
} Unmatched;

#define QUALITY_MAX_BUILDS 256

typedef struct Quality {
    uint64_t samples, whole_samples;
    uint64_t frames, named_frames; /* each counted once for every sample that has it */
    uint64_t skipped;              /* for the CPU budget; the values include them */
    ARRAY(LostSamples) lost;
    Unmatched unmatched;
    ARRAY(TimeRange) gaps;      /* when nothing was collecting */
    StringArray notes;          /* anything else that is missing from the answer */
    StringArray unnamed_builds; /* the ids of files that a debug file would give names */
    char host[256];             /* where the data was collected, if that is known; several have commas between them */
    const char *selector;       /* the request's own text, or NULL */
} Quality;

void quality_release(Quality *quality);
int quality_add_lost(Quality *quality, const char *reason, uint64_t samples);
int quality_add_note(Quality *quality, const char *format, ...) PRINTF(2, 3);
void quality_add_host(Quality *quality, const char *host);
uint64_t quality_lost(const Quality *quality);

typedef struct SelectorText {
    char text[2048];
} SelectorText;

/* As printable UTF-8, and cut to fit. */
SelectorText quality_selector(const Quality *quality);

/* part / all, and 0 of nothing. */
double share_of(uint64_t part, uint64_t all);

/* Appends the figures as one line, without its end. */
void quality_describe(const Quality *quality, Buffer *out);

/* The end of that line: the losses, what is unmatched, and the gaps. */
void quality_describe_missing(const Quality *quality, Buffer *out);
