#include "import/ctf/tokens.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>

void tokens_fail(Tokens *tokens, int code, const char *format, ...)
{
    char cause[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    if (!tokens->failure) {
        tokens->failure = error_set(tokens->error, code, "line %zu: %s", tokens->lines_read + 1, cause);
        tokens->is_cut_off = code == -EBADMSG && !cursor_has_more(&tokens->rest);
    }
    tokens->kind = TOKEN_END;
}

void tokens_miss(Tokens *tokens, const char *expected)
{
    if (tokens->kind == TOKEN_END)
        tokens_fail(tokens, -EBADMSG, "it ends where %s should follow", expected);
    else
        tokens_fail(tokens, -EBADMSG, "'%.60s' stands where %s should", tokens->text, expected);
}

static bool skip(Cursor *rest, const char *text)
{
    size_t size = strlen(text);
    if ((size_t)(rest->end - rest->at) < size || *rest->at != (uint8_t)*text || memcmp(rest->at, text, size) != 0)
        return false;
    rest->at += size;
    return true;
}

/* NULs count as space, since some writers pad the text with them. */
static void skip_space(Tokens *tokens)
{
    Cursor *rest = &tokens->rest;
    const char *closing = NULL;
    while (rest->at < rest->end)
        if (closing && skip(rest, closing))
            tokens->lines_read += *TAKE(closing) == '\n';
        else if (closing || !*rest->at || isspace(*rest->at))
            tokens->lines_read += *rest->at++ == '\n';
        else if (skip(rest, "/*"))
            closing = "*/";
        else if (skip(rest, "//"))
            closing = "\n";
        else
            return;
}

static void read_quoted(Tokens *tokens)
{
    Cursor *rest = &tokens->rest;
    size_t size = 0;
    uint8_t quote = *rest->at++;
    tokens->kind = TOKEN_TEXT;
    for (; rest->at < rest->end && *rest->at != quote; rest->at++) {
        rest->at += *rest->at == '\\' && rest->end - rest->at > 1;
        if (size < sizeof tokens->text - 1)
            tokens->text[size++] = (char)*rest->at;
    }
    tokens->text[size] = '\0';
    if (rest->at == rest->end)
        tokens_fail(tokens, -EBADMSG, "a quoted text has no end");
    else
        rest->at++;
}

static void read_word(Tokens *tokens)
{
    Cursor *rest = &tokens->rest;
    size_t size = 0;
    while (rest->at < rest->end && (isalnum(*rest->at) || *rest->at == '_') && size < sizeof tokens->text - 1)
        tokens->text[size++] = (char)*rest->at++;
    tokens->text[size] = '\0';
    tokens->kind = isdigit((uint8_t)*tokens->text) ? TOKEN_NUMBER : TOKEN_WORD;
    if (size == sizeof tokens->text - 1)
        tokens_fail(tokens, -E2BIG, "a name is longer than %zu bytes", size - 1);
    if (tokens->kind != TOKEN_NUMBER)
        return;
    char *suffix;
    errno = 0;
    tokens->number = strtoull(tokens->text, &suffix, 0);
    if (errno || suffix[strspn(suffix, "uUlL")])
        tokens_fail(tokens, -EBADMSG, "'%.60s' is no number of 64 bits", tokens->text);
}

void tokens_next(Tokens *tokens)
{
    Cursor *rest = &tokens->rest;
    skip_space(tokens);
    if (tokens->failure || rest->at == rest->end)
        tokens->kind = TOKEN_END;
    else if (*rest->at == '"' || *rest->at == '\'')
        read_quoted(tokens);
    else if (isalnum(*rest->at) || *rest->at == '_')
        read_word(tokens);
    else {
        const uint8_t *start = rest->at;
        if (!skip(rest, ":=") && !skip(rest, "..."))
            rest->at++;
        *(char *)mempcpy(tokens->text, start, (size_t)(rest->at - start)) = '\0';
        tokens->kind = TOKEN_SIGN;
    }
}

bool tokens_are_at(const Tokens *tokens, const char *text)
{
    return (tokens->kind == TOKEN_WORD || tokens->kind == TOKEN_SIGN) && *tokens->text == *text &&
           string_equal(tokens->text, text);
}

bool tokens_accept(Tokens *tokens, const char *text)
{
    bool is_there = tokens_are_at(tokens, text);
    if (is_there)
        tokens_next(tokens);
    return is_there;
}

void tokens_expect(Tokens *tokens, const char *text)
{
    char quoted[16];
    if (tokens_accept(tokens, text))
        return;
    snprintf(quoted, sizeof quoted, "'%s'", text);
    tokens_miss(tokens, quoted);
}

uint64_t tokens_number(Tokens *tokens)
{
    bool is_negative = !tokens_accept(tokens, "+") && tokens_accept(tokens, "-");
    uint64_t number = tokens->number;
    if (tokens->kind != TOKEN_NUMBER) {
        tokens_miss(tokens, "a number");
        return 0;
    }
    tokens_next(tokens);
    return is_negative ? -number : number;
}
