#include "import/filters.h"

#include <inttypes.h>
#include <zlib.h>
#include <zstd.h>

#include "base/encoding.h"

#define MAX_LAYERS 4

/* Enough to recognise a further stream of gzip or zstd. */
#define MAGIC_BYTES 4

/* Past the free amount, all layers together may give this many bytes for each that was read. */
#define FREE_BYTES (64 * MIB)
#define MAX_EXPANSION 5000

/* 512 MiB, where zstd itself stops at 128 unless it is told otherwise. */
#define ZSTD_MAX_WINDOW_BITS 29

typedef struct FilterLayer {
    Filter filter;
    Input inner;
    /* Moves bytes on. 1 if a stream has ended with that, or -EBADMSG. */
    int (*step)(struct FilterLayer *layer, Cursor *from, uint8_t **to, const uint8_t *end);
    const struct Wrapping *wrapping;
    bool is_between_streams;
    uint64_t given;
    z_stream gzip;
    ZSTD_DStream *zstd;
    Utf16Decoder *utf16;
} FilterLayer;

typedef struct Wrapping {
    const char *name;
    bool (*begins)(Cursor head);
    int (*open)(FilterLayer *layer, Cursor head);
} Wrapping;

static bool starts_with(Cursor head, const char *bytes, size_t size)
{
    return (size_t)(head.end - head.at) >= size && memcmp(head.at, bytes, size) == 0;
}

static bool gzip_begins(Cursor head)
{
    return starts_with(head, "\x1f\x8b\x08", 3);
}

static int gzip_step(FilterLayer *layer, Cursor *from, uint8_t **to, const uint8_t *end)
{
    z_stream *stream = &layer->gzip;
    stream->next_in = (uint8_t *)from->at;
    stream->avail_in = (uInt)(from->end - from->at);
    stream->next_out = *to;
    stream->avail_out = (uInt)(end - *to);
    int r = inflate(stream, Z_NO_FLUSH);
    from->at = stream->next_in;
    *to = stream->next_out;
    if (r == Z_STREAM_END)
        return inflateReset(stream) == Z_OK;
    return r == Z_OK || r == Z_BUF_ERROR ? 0 : -EBADMSG;
}

static int gzip_open(FilterLayer *layer, UNUSED Cursor head)
{
    const int gzip_window_bits = 15 + 16;
    layer->step = gzip_step;
    return inflateInit2(&layer->gzip, gzip_window_bits) == Z_OK ? 0 : -ENOMEM;
}

/* pzstd starts with a frame that is to be skipped. */
static bool zstd_begins(Cursor head)
{
    uint64_t magic = cursor_fixed(&head, 4);
    return magic == ZSTD_MAGICNUMBER || (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

static int zstd_step(FilterLayer *layer, Cursor *from, uint8_t **to, const uint8_t *end)
{
    ZSTD_inBuffer in = {from->at, (size_t)(from->end - from->at), 0};
    ZSTD_outBuffer out = {*to, (size_t)(end - *to), 0};
    size_t r = ZSTD_decompressStream(layer->zstd, &out, &in);
    from->at += in.pos;
    *to += out.pos;
    return ZSTD_isError(r) ? -EBADMSG : r == 0;
}

static int zstd_open(FilterLayer *layer, UNUSED Cursor head)
{
    layer->step = zstd_step;
    layer->zstd = ZSTD_createDStream();
    if (!layer->zstd)
        return -ENOMEM;
    ZSTD_DCtx_setParameter(layer->zstd, ZSTD_d_windowLogMax, ZSTD_MAX_WINDOW_BITS);
    return 0;
}

static bool utf16_begins(Cursor head)
{
    return utf16_detect(head) != NULL;
}

static int utf16_step(FilterLayer *layer, Cursor *from, uint8_t **to, const uint8_t *end)
{
    return utf16_decoder_step(layer->utf16, from, to, end);
}

static int utf16_open(FilterLayer *layer, Cursor head)
{
    layer->step = utf16_step;
    layer->utf16 = utf16_decoder_new(utf16_detect(head));
    return layer->utf16 ? 0 : -ENOMEM;
}

static const Wrapping wrappings[] = {
    {"gzip", gzip_begins, gzip_open}, {"zstd", zstd_begins, zstd_open}, {"UTF-16", utf16_begins, utf16_open}};

static void layer_free(Filter *filter)
{
    FilterLayer *layer = CONTAINER_OF(filter, FilterLayer, filter);
    input_release(&layer->inner);
    inflateEnd(&layer->gzip);
    ZSTD_freeDStream(layer->zstd);
    utf16_decoder_free(layer->utf16);
    free(layer);
}

static uint64_t bytes_read(const FilterLayer *layer)
{
    return layer->inner.filter ? bytes_read(CONTAINER_OF(layer->inner.filter, const FilterLayer, filter))
                               : input_offset(&layer->inner);
}

static ssize_t layer_end(FilterLayer *layer)
{
    layer->filter.is_cut_off = !layer->is_between_streams || input_is_cut_off(&layer->inner);
    return input_check(&layer->inner, &layer->filter.error);
}

/* Streams may follow each other. Anything else after one, such as an archive's padding, is ignored. */
static ssize_t layer_read(Filter *filter, void *room, size_t size)
{
    FilterLayer *layer = CONTAINER_OF(filter, FilterLayer, filter);
    Input *inner = &layer->inner;
    uint8_t *to = room;
    while (to == room) {
        Cursor from = input_peek(inner, MAGIC_BYTES);
        const uint8_t *start = from.at;
        if (layer->is_between_streams && layer->step != utf16_step && !layer->wrapping->begins(from))
            return layer_end(layer);
        int r = layer->step(layer, &from, &to, (uint8_t *)room + size);
        inner->at += (size_t)(from.at - start);
        if (r < 0)
            return error_set(&filter->error, r, "its %s stream is damaged near byte %" PRIu64, layer->wrapping->name,
                             input_offset(inner));
        layer->is_between_streams = r;
        if (to == room && from.at == start)
            return layer_end(layer);
    }
    ssize_t given = to - (uint8_t *)room;
    layer->given += (uint64_t)given;
    if (layer->given > FREE_BYTES && layer->given / MAX_EXPANSION > bytes_read(layer))
        return error_set(&filter->error, -EBADMSG,
                         "it expands to more than %d times its size; unpack it first if that is right", MAX_EXPANSION);
    return given;
}

int filters_unwrap(Input *input, Error *error)
{
    for (int layers = 0;; layers++) {
        Cursor head = input_peek(input, ENCODING_HEAD_BYTES);
        const Wrapping *wrapping = wrappings;
        while (wrapping < wrappings + COUNT_OF(wrappings) && !wrapping->begins(head))
            wrapping++;
        if (wrapping == wrappings + COUNT_OF(wrappings))
            return 0;
        if (layers == MAX_LAYERS)
            return error_set(error, -EBADMSG, "it is packed more than %d times; unpack it first", MAX_LAYERS);
        FilterLayer *layer = malloc(sizeof *layer);
        if (!layer)
            return error_memory(error);
        *layer = (FilterLayer){{.read = layer_read, .free = layer_free}, *input, .wrapping = wrapping};
        *input = (Input){.fd = input->fd, .filter = &layer->filter};
        if (wrapping->open(layer, head) < 0)
            return error_memory(error);
    }
}
