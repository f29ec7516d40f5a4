#include "base/encoding.h"

#include <assert.h>
#include <dlfcn.h>
#include <iconv.h>
#include <pthread.h>
#include <unicode/ucnv.h>
#include <unicode/ucsdet.h>
#include <unicode/unorm2.h>
#include <unicode/ustring.h>
#include <uniconv.h>

#define ICU_LIBRARY "libicui18n.so." U_ICU_VERSION_SHORT
#define ICU_CERTAIN 100

/* Only these are normalised. The whole mapping would also change names, and the letter in "µs". */
#define NORMALISED_CHARACTERS u"[\\u00a0\\u200b\\ufeff]"

/* ICU's headers add its version to each name with a macro, which has to be expanded before it is quoted. */
#define QUOTED(name) #name
#define SYMBOL_OF(function) QUOTED(function)
#define ICU(function) ((__typeof__(function) *)dlsym(icu, SYMBOL_OF(function)))

static pthread_once_t once = PTHREAD_ONCE_INIT;
static void *icu;
static const UNormalizer2 *normaliser; /* not NULL once everything is loaded */

/* While this is open, glibc keeps the module for Latin-1 loaded, and libunistring needs no file to use it. */
static iconv_t latin1_module;

struct Utf16Decoder {
    UConverter *from, *to;
    UChar pivot[1024];
    UChar *pivot_start, *pivot_end;
};

static void load(void)
{
    latin1_module = iconv_open("UTF-8", "ISO-8859-1");
    icu = dlopen(ICU_LIBRARY, RTLD_LAZY);
    if (!icu || (intptr_t)latin1_module == -1)
        return;

    /* ICU reads its tables at their first use, which must not be in a confined worker. */
    utf16_detect(cursor_over("", 0));
    utf16_decoder_free(utf16_decoder_new("UTF-16LE"));

    /* Each of ICU's functions does nothing once `status` is a failure. */
    UErrorCode status = U_ZERO_ERROR;
    USet *characters = ICU(uset_openPattern)(NORMALISED_CHARACTERS, -1, &status);
    const UNormalizer2 *whole = ICU(unorm2_getNFKCCasefoldInstance)(&status);
    normaliser = ICU(unorm2_openFiltered)(whole, characters, &status);
}

int encoding_load(Error *error)
{
    pthread_once(&once, load);
    if (!normaliser)
        return error_set(error, -ELIBACC,
                         "text cannot be read without " ICU_LIBRARY " and iconv's modules; install them");
    return 0;
}

const char *utf16_detect(Cursor head)
{
    assert(icu);
    size_t size = MINIMUM((size_t)(head.end - head.at), ENCODING_HEAD_BYTES);
    UErrorCode status = U_ZERO_ERROR;
    UCharsetDetector *detector = ICU(ucsdet_open)(&status);
    ICU(ucsdet_setText)(detector, (const char *)head.at, (int32_t)size, &status);
    const UCharsetMatch *match = ICU(ucsdet_detect)(detector, &status);
    const char *name = NULL;
    if (match && ICU(ucsdet_getConfidence)(match, &status) == ICU_CERTAIN)
        name = ICU(ucsdet_getName)(match, &status); /* a constant, which outlasts the detector */
    ICU(ucsdet_close)(detector);
    return name && string_after(name, "UTF-16") ? name : NULL;
}

Utf16Decoder *utf16_decoder_new(const char *encoding)
{
    Utf16Decoder *decoder = malloc(sizeof *decoder);
    if (!decoder)
        return NULL;
    UErrorCode status = U_ZERO_ERROR;
    decoder->from = ICU(ucnv_open)(encoding, &status);
    decoder->to = ICU(ucnv_open)("UTF-8", &status);
    decoder->pivot_start = decoder->pivot;
    decoder->pivot_end = decoder->pivot;
    if (U_FAILURE(status)) {
        utf16_decoder_free(decoder);
        return NULL;
    }
    return decoder;
}

void utf16_decoder_free(Utf16Decoder *decoder)
{
    if (!decoder)
        return;
    ICU(ucnv_close)(decoder->from);
    ICU(ucnv_close)(decoder->to);
    free(decoder);
}

int utf16_decoder_step(Utf16Decoder *decoder, Cursor *from, uint8_t **to, const uint8_t *end)
{
    const char *source = (const char *)from->at;
    char *target = (char *)*to;
    UErrorCode status = U_ZERO_ERROR;
    ICU(ucnv_convertEx)
    (decoder->to, decoder->from, &target, (const char *)end, &source, (const char *)from->end, decoder->pivot,
     &decoder->pivot_start, &decoder->pivot_end, decoder->pivot + COUNT_OF(decoder->pivot), false, false, &status);
    from->at = (const uint8_t *)source;
    *to = (uint8_t *)target;
    if (status == U_BUFFER_OVERFLOW_ERROR)
        return 0;
    if (U_FAILURE(status))
        return -EBADMSG;
    return ICU(ucnv_toUCountPending)(decoder->from, &status) == 0;
}

/* Normalising these characters never makes a text longer. */
static int normalise(char *text, size_t *size)
{
    if (*size > INT32_MAX)
        return -E2BIG;
    int32_t capacity = (int32_t)*size;
    AUTO(free) UChar *given = calloc(2 * *size, sizeof(UChar));
    if (!given)
        return -ENOMEM;
    UChar *normal = given + capacity;

    UErrorCode status = U_ZERO_ERROR;
    int32_t length = 0;
    ICU(u_strFromUTF8WithSub)(given, capacity, &length, text, capacity, u'\ufffd', NULL, &status);
    length = ICU(unorm2_normalize)(normaliser, given, length, normal, capacity, &status);
    ICU(u_strToUTF8)(text, capacity, &length, normal, length, &status);
    *size = (size_t)length;
    return U_FAILURE(status) ? -EILSEQ : 0;
}

bool encoding_is_ascii(const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (!bytes[i] || bytes[i] & 0x80)
            return false;
    return true;
}

void encoding_append_utf8(Buffer *out, const char *bytes, size_t size)
{
    size_t start = out->size;
    buffer_append(out, bytes, size);
    if (encoding_is_ascii(bytes, size))
        return;
    assert(normaliser);

    /* Without a line end after it, a last letter of Latin-1 would pass for the start of a character of UTF-8. */
    buffer_append(out, "\n", 1);
    if (out->failed)
        return;
    size_t length = 0;
    AUTO(free)
    char *text = (char *)u8_conv_from_encoding("autodetect_utf8", iconveh_error, buffer_text(out) + start, size + 1,
                                               NULL, NULL, &length);
    buffer_truncate(out, start);
    if (!text || normalise(text, &length) < 0)
        out->failed = true;
    else
        buffer_append(out, text, length - 1);
}
