/* Reads values of any type that the metadata may declare, one field at a time. layout.h is the quick way. */
#pragma once

#include "import/ctf/types.h"

/* An integer that a later length or tag may refer to. */
typedef struct WalkedInteger {
    const CtfMember *member;
    uint64_t value;
} WalkedInteger;

typedef ARRAY(WalkedInteger) WalkedIntegers;

/* Places are in bits from the packet's start. Eight bytes past the end can be read. */
typedef struct FieldWalk {
    const uint8_t *bytes; /* the one that the walk starts in */
    uint64_t first_byte;  /* its place, in bytes */
    uint64_t at, end;
    bool is_big_endian;
    FieldValues *values;
    WalkedIntegers *integers; /* room to work in */
    int64_t *credit;          /* the steps that may still be taken */

    /* Results. */
    FieldSet found;
    uint8_t sizes[FIELD_PROCNAME];
} FieldWalk;

/*
 * Moves past a struct, or NULL, and keeps the wanted ones of its members; for an event's header also those further
 * down. -ENODATA if it goes past the end, -EBADMSG if a tag has no option, -E2BIG without credit, or -ENOMEM.
 */
int walk_struct(FieldWalk *walk, const CtfType *type, FieldSet wanted);

static inline uint64_t load_word(const uint8_t *bytes, bool is_big_endian)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return is_big_endian ? be64toh(word) : le64toh(word);
}

/* For 1 to 64 bits. */
static inline uint64_t mask_of(uint64_t size)
{
    return UINT64_MAX >> (64 - size) % 64;
}
