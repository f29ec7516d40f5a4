/* Numbers distinct keys 0, 1, 2... in order of first appearance. Nothing is ever removed. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"

typedef struct InternerSpan {
    uint32_t start, size;
} InternerSpan;

/* A zeroed one takes keys of any size; INTERNER_OF makes a denser one for a struct without padding. */
typedef struct Interner {
    uint32_t key_size;
    uint32_t count;
    Buffer keys;
    ARRAY(InternerSpan) spans;
    uint32_t *slots; /* id + 1, or 0 when free */
    size_t slot_count;
} Interner;

#define INTERNER_OF(Type) ((Interner){.key_size = sizeof(Type)})

/* Frees the keys and leaves the interner empty and usable. */
void interner_release(Interner *interner);

/* Saves growing step by step to this many keys in all. 0 or -ENOMEM. */
int interner_reserve(Interner *interner, size_t count);

/* Returns 1 if the key is new, 0 if it was known, or -ENOMEM. */
int interner_add(Interner *interner, const void *key, size_t size, uint32_t *ret_id);
bool interner_find(const Interner *interner, const void *key, size_t size, uint32_t *ret_id);

int interner_copy(const Interner *interner, Interner *ret);
size_t interner_memory(const Interner *interner);

static inline int interner_add_string(Interner *interner, const char *text, uint32_t *ret_id)
{
    return interner_add(interner, text, strlen(text), ret_id);
}

/* Valid until the next addition. A key of any size is aligned to 4 bytes and followed by a NUL. */
static inline const void *interner_key(const Interner *interner, uint32_t id)
{
    return interner->keys.bytes +
           (interner->key_size ? (size_t)id * interner->key_size : interner->spans.items[id].start);
}

static inline size_t interner_key_size(const Interner *interner, uint32_t id)
{
    return interner->key_size ? interner->key_size : interner->spans.items[id].size;
}
