#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/array.h"

void buffer_release(Buffer *buffer)
{
    free(buffer->bytes);
    *buffer = (Buffer){0};
}

void buffer_truncate(Buffer *buffer, size_t size)
{
    if (size >= buffer->size)
        return;
    buffer->size = size;
    buffer->bytes[size] = 0;
}

void buffer_clear(Buffer *buffer)
{
    buffer_truncate(buffer, 0);
    buffer->failed = false;
}

void *buffer_extend(Buffer *buffer, size_t size)
{
    size_t needed = buffer->size + size + 1;
    if (buffer->failed || needed <= size ||
        (needed > buffer->capacity && array_grow(&buffer->bytes, &buffer->capacity, needed, 1) < 0)) {
        buffer->failed = true;
        return NULL;
    }
    buffer->size += size;
    buffer->bytes[buffer->size] = 0;
    return buffer->bytes + buffer->size - size;
}

void buffer_reserve(Buffer *buffer, size_t size)
{
    if (buffer_extend(buffer, size))
        buffer_truncate(buffer, buffer->size - size);
}

void buffer_append(Buffer *buffer, const void *bytes, size_t size)
{
    void *room = buffer_extend(buffer, size);
    if (room && size)
        memcpy(room, bytes, size);
}

void buffer_printf(Buffer *buffer, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        buffer->failed = true;
        return;
    }
    buffer_append(buffer, text, (size_t)length);
    free(text);
}

void buffer_varint(Buffer *buffer, uint64_t value)
{
    uint8_t bytes[VARINT_MAX_BYTES];
    buffer_append(buffer, bytes, (size_t)(varint_put(bytes, value) - bytes));
}

int64_t cursor_signed_varint(Cursor *cursor)
{
    const uint8_t *start = cursor->at;
    uint64_t value = cursor_varint(cursor);
    size_t bits = 7 * (size_t)(cursor->at - start);
    if (!cursor->failed && bits < 64 && cursor->at[-1] & 0x40)
        value |= UINT64_MAX << bits;
    return (int64_t)value;
}

uint64_t cursor_fixed(Cursor *cursor, size_t size)
{
    Cursor bytes = cursor_take(cursor, size);
    uint64_t value = 0;
    while (bytes.end > bytes.at)
        value = value << 8 | *--bytes.end;
    return value;
}

Cursor cursor_take(Cursor *cursor, uint64_t size)
{
    if (size > (uint64_t)(cursor->end - cursor->at)) {
        cursor->failed = true;
        return (Cursor){.failed = true};
    }
    Cursor taken = cursor_over(cursor->at, size);
    cursor->at = taken.end;
    return taken;
}

bool buffer_equal(const Buffer *a, const Buffer *b)
{
    return a->size == b->size && memcmp(buffer_text(a), buffer_text(b), a->size) == 0;
}

void buffer_shell_word(Buffer *buffer, const char *word)
{
    const char *plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./:@%+,=-";
    if (*word && !word[strspn(word, plain)])
        return buffer_append(buffer, word, strlen(word));
    buffer_printf(buffer, "'");
    for (const char *at = word; *at; at++)
        buffer_printf(buffer, *at == '\'' ? "%c\\''" : "%c", *at);
    buffer_printf(buffer, "'");
}
