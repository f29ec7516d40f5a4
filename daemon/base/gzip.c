#include "base/gzip.h"

#include <zlib.h>

#define GZIP_WINDOW_BITS (15 + 16)

/* Returns zlib's last result, which is Z_OK if the limit was reached. */
static int pump(z_stream *stream, int (*step)(z_streamp, int), int flush, size_t limit, Buffer *out)
{
    int result = Z_OK;
    for (uint8_t block[16384]; result == Z_OK && stream->total_out <= limit;) {
        stream->next_out = block;
        stream->avail_out = sizeof block;
        result = step(stream, flush);
        buffer_append(out, block, sizeof block - stream->avail_out);
    }
    return result;
}

int gzip_compress(const Buffer *plain, int level, Buffer *out)
{
    z_stream stream = {.next_in = plain->bytes, .avail_in = (uInt)plain->size};
    if (plain->size > UINT32_MAX ||
        deflateInit2(&stream, level, Z_DEFLATED, GZIP_WINDOW_BITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
        return -ENOMEM;
    int result = pump(&stream, deflate, Z_FINISH, SIZE_MAX, out);
    deflateEnd(&stream);
    return result == Z_STREAM_END && !out->failed ? 0 : -ENOMEM;
}

int gzip_expand(const Buffer *packed, size_t limit, Buffer *out)
{
    z_stream stream = {.next_in = packed->bytes, .avail_in = (uInt)packed->size};
    if (inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK)
        return -ENOMEM;
    int result = pump(&stream, inflate, Z_NO_FLUSH, limit, out);
    inflateEnd(&stream);
    if (stream.total_out > limit)
        return -EFBIG;
    if (out->failed)
        return -ENOMEM;
    return result != Z_STREAM_END || stream.avail_in ? -EBADMSG : 0;
}
