/*
 * Turns the bytes of a user's file into UTF-8. Libraries make every decision: ICU recognises and converts UTF-16, and
 * libunistring tells UTF-8 from Latin-1. ICU could guess that too, but does so by letter frequencies, which the names
 * of functions do not have.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* How much of a file utf16_detect wants to see. */
#define ENCODING_HEAD_BYTES 64

/*
 * Loads ICU and iconv's modules, once. It must have succeeded before the functions below see anything but ASCII, and a
 * worker must call it before it confines itself. ICU is not linked, since that would slow the start of every worker.
 */
int encoding_load(Error *error);

/* Whether it is ASCII without a NUL, which needs no conversion. */
bool encoding_is_ascii(const char *bytes, size_t size);

/* "UTF-16LE" or "UTF-16BE" for a file that certainly is that, with or without a byte-order mark. Otherwise NULL. */
const char *utf16_detect(Cursor head);

typedef struct Utf16Decoder Utf16Decoder;

/* `encoding` is from utf16_detect. NULL if out of memory. */
Utf16Decoder *utf16_decoder_new(const char *encoding);
void utf16_decoder_free(Utf16Decoder *decoder);
DEFINE_AUTO(Utf16Decoder, utf16_decoder_free);

/* Converts as much as fits before `end`, and moves both positions on. 1 if it stops between characters, 0 if inside
 * one, or -EBADMSG. */
int utf16_decoder_step(Utf16Decoder *decoder, Cursor *from, uint8_t **to, const uint8_t *end);

/*
 * Appends a line or a name that is UTF-8 or Latin-1, as UTF-8. By Unicode's compatibility mapping, a no-break space
 * becomes a space, and a byte-order mark or a zero-width space becomes nothing. A failure sets `out->failed`.
 */
void encoding_append_utf8(Buffer *out, const char *bytes, size_t size);
