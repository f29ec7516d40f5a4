/* The tokens of TSDL, the language of a CTF 1.8 trace's metadata. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

typedef enum TokenKind {
    TOKEN_END, /* also after any failure */
    TOKEN_WORD,
    TOKEN_NUMBER,
    TOKEN_TEXT,
    TOKEN_SIGN,
} TokenKind;

#define TOKEN_MAX_BYTES 1024

/* Set `rest` and `error`, zero the others, and take the first token with tokens_next. */
typedef struct Tokens {
    Cursor rest;
    Error *error;
    int failure;       /* the first one */
    bool is_cut_off;   /* that failure came at the end of the text */
    size_t lines_read; /* before the present token */

    TokenKind kind;
    uint64_t number;
    char text[TOKEN_MAX_BYTES]; /* a longer quoted text is cut */
} Tokens;

void tokens_next(Tokens *tokens);

/* Whether the token is that word or sign. */
bool tokens_are_at(const Tokens *tokens, const char *text);

/* The same, and moves past it if so. */
bool tokens_accept(Tokens *tokens, const char *text);

/* The same, and fails if not. */
void tokens_expect(Tokens *tokens, const char *text);

/* Reads a number with an optional sign. */
uint64_t tokens_number(Tokens *tokens);

/* Fails, naming the line. */
void tokens_fail(Tokens *tokens, int code, const char *format, ...) PRINTF(3, 4);
void tokens_miss(Tokens *tokens, const char *expected);
