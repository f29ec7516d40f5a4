/* The timed functions and the marks of one program: from the hits at their two ends to spans. */
#pragma once

#include "bpf/uprobes.h"
#include "model/window/sink.h"

/* The labels of each function and mark, by its subject. */
typedef ARRAY(Buffer) Subjects;

/* All but the labels outlive the pairing. */
typedef struct PairingOptions {
    Sink *sink;
    ProcessId id;
    Labels labels; /* without the pid */
    const Subjects *subjects;
    size_t *budget; /* the bytes that open calls may still take. Calls past it are lost */
} PairingOptions;

typedef struct Pairing Pairing;

/* NULL if out of memory. */
Pairing *pairing_new(const PairingOptions *options);
void pairing_free(Pairing *pairing);

/* Takes a hit of FAMILY_SPANS. */
void pairing_feed(Pairing *pairing, const HitRecord *hit);

/* Delivers what is open on a thread, or for 0 anywhere, as having no end. */
void pairing_abandon(Pairing *pairing, uint32_t tid);
