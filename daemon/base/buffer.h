/* Bytes being written (Buffer) and read (Cursor). Both remember a failure, so that it is checked once, at the end. */
#pragma once

#include "base/macros.h"

/* A zeroed one is empty. A NUL that is not counted follows the bytes. */
typedef struct Buffer {
    uint8_t *bytes;
    size_t size, capacity;
    bool failed; /* out of memory */
} Buffer;

void buffer_release(Buffer *buffer);
void buffer_clear(Buffer *buffer);

/* Makes room for `size` more bytes. */
void buffer_reserve(Buffer *buffer, size_t size);

/* Adds `size` bytes for the caller to fill in; NULL on failure. */
void *buffer_extend(Buffer *buffer, size_t size);
void buffer_append(Buffer *buffer, const void *bytes, size_t size);
void buffer_printf(Buffer *buffer, const char *format, ...) PRINTF(2, 3);

/* Appends a text as one word for a shell, in single quotes unless it needs none. */
void buffer_shell_word(Buffer *buffer, const char *word);

/* Unsigned LEB128. */
void buffer_varint(Buffer *buffer, uint64_t value);

#define VARINT_MAX_BYTES 10

/* The same into room that the caller has made. Returns the end. */
static inline uint8_t *varint_put(uint8_t *at, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at = (uint8_t)value;
    return at + 1;
}

/* So that small numbers of either sign make short varints. */
static inline uint64_t zigzag_encode(int64_t value)
{
    return (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0);
}

static inline int64_t zigzag_decode(uint64_t value)
{
    return (int64_t)(value >> 1 ^ (value & 1 ? UINT64_MAX : 0));
}

/* Drops all but the first `size` bytes. */
void buffer_truncate(Buffer *buffer, size_t size);

static inline const char *buffer_text(const Buffer *buffer)
{
    return buffer->bytes ? (const char *)buffer->bytes : "";
}

/* A read past the end yields zero and sets `failed`. */
typedef struct Cursor {
    const uint8_t *at, *end;
    bool failed;
} Cursor;

static inline Cursor cursor_over(const void *bytes, size_t size)
{
    return (Cursor){.at = bytes, .end = size ? (const uint8_t *)bytes + size : bytes};
}

static inline bool cursor_has_more(const Cursor *cursor)
{
    return !cursor->failed && cursor->at < cursor->end;
}

/* Each half of the word is a number of up to four bytes. */
static inline uint64_t varint_unpack(uint64_t bytes)
{
    uint64_t pairs = (bytes & 0x007f007f007f007f) | (bytes >> 1 & 0x3f803f803f803f80);
    return (pairs & 0x00003fff00003fff) | (pairs >> 2 & 0x0fffc0000fffc000);
}

static inline __attribute__((always_inline)) uint64_t cursor_varint(Cursor *cursor)
{
    /* Up to four bytes without a branch on their number, which no predictor can guess. Little-endian only. */
    uint32_t word, ends;
    if (cursor->end - cursor->at >= 4 && (memcpy(&word, cursor->at, 4), ends = ~word & 0x80808080)) {
        cursor->at += __builtin_ctz(ends) / 8 + 1;
        return varint_unpack(word & (ends ^ (ends - 1)));
    }
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    cursor->failed = true;
    return 0;
}

/* For one that nearly always takes one byte. The next read then need not wait for this one. */
static inline __attribute__((always_inline)) uint64_t cursor_small_varint(Cursor *cursor)
{
    return cursor->at < cursor->end && *cursor->at < 0x80 ? *cursor->at++ : cursor_varint(cursor);
}

/* Reads a number. If it is odd, or with `always`, another follows, which goes to `ret_second`; otherwise that is 1. */
static inline __attribute__((always_inline)) uint64_t cursor_varint_pair(Cursor *cursor, bool always,
                                                                         uint64_t *ret_second)
{
    uint64_t word = 0;
    if (cursor->end - cursor->at >= 8) {
        memcpy(&word, cursor->at, 8);
        uint64_t ends = ~word & 0x8080808080808080, has_second = always | (word & 1),
                 last_ends = ends & (ends - has_second);
        unsigned first_bits = __builtin_ctzll(ends | 1ull << 63) + 1,
                 bits = __builtin_ctzll(last_ends | 1ull << 63) + 1;
        if (last_ends && first_bits <= 32 && bits - first_bits <= 32) {
            cursor->at += bits / 8;
            word &= last_ends ^ (last_ends - 1);
            uint64_t both = varint_unpack((word & (ends ^ (ends - 1))) | word >> first_bits << 32);
            *ret_second = (both >> 32) + !has_second;
            return (uint32_t)both;
        }
    }
    uint64_t first = cursor_varint(cursor);
    *ret_second = always || first & 1 ? cursor_varint(cursor) : 1;
    return first;
}

/* Signed LEB128. */
int64_t cursor_signed_varint(Cursor *cursor);

/* A little-endian number of 1 to 8 bytes. */
uint64_t cursor_fixed(Cursor *cursor, size_t size);

/* Skips `size` bytes and returns a cursor over them. */
Cursor cursor_take(Cursor *cursor, uint64_t size);

bool buffer_equal(const Buffer *a, const Buffer *b);
