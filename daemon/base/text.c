#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

/* The length of the printable character at `bytes`, or 0. */
static size_t printable_length(const unsigned char *bytes)
{
    if (bytes[0] < 0x80)
        return bytes[0] >= 0x20 && bytes[0] != 0x7f;
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return 0;

    size_t length = 2 + (size_t)(bytes[0] >= 0xe0) + (size_t)(bytes[0] >= 0xf0);
    uint32_t point = bytes[0] & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3f);
    }

    static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    bool breaks_or_reorders = (point >= 0x2028 && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
    return point < least[length] || point > 0x10ffff || surrogate || breaks_or_reorders ? 0 : length;
}

size_t text_clean(const char *raw, char *clean, size_t capacity)
{
    size_t used = 0;
    while (used + 1 < capacity && raw[used] >= ' ' && raw[used] <= '~')
        used++;
    memcpy(clean, raw, used);
    for (const unsigned char *at = (const unsigned char *)raw + used; *at;) {
        size_t length = printable_length(at);
        if (used + (length ? length : 4) >= capacity)
            break;
        if (length == 0)
            used += (size_t)snprintf(clean + used, 5, "\\x%02x", *at++);
        while (length--)
            clean[used++] = (char)*at++;
    }
    clean[used] = '\0';
    return used;
}

int text_parse_number(const char *text, uint64_t least, uint64_t most, uint64_t *ret)
{
    if (!*text || text[strspn(text, "0123456789")])
        return -EINVAL;
    errno = 0;
    uint64_t value = strtoull(text, NULL, 10);
    if (errno || value < least || value > most)
        return -ERANGE;
    *ret = value;
    return 0;
}

double text_parse_decimal(const char *text, const char **ret_rest)
{
    char digits[32] = "", *end;
    size_t length = strspn(text, "0123456789.");
    memcpy(digits, text, length < sizeof digits ? length : 0);
    double value = strtod(digits, &end);
    *ret_rest = text + length + strspn(text + length, " ");
    return end == digits || *end ? -1 : value;
}

int text_parse_bytes(const char *text, uint64_t *ret)
{
    static const char prefixes[] = "kmgt";
    const char *unit;
    double value = text_parse_decimal(text, &unit);
    const char *prefix = *unit ? strchr(prefixes, *unit | 0x20) : NULL;
    bool is_decimal = prefix && strcasecmp(unit + 1, "b") == 0;
    if (value < 0 || !prefix || (unit[1] && !is_decimal && strcasecmp(unit + 1, "ib") != 0))
        return -EINVAL;
    for (const char *at = prefixes; at <= prefix; at++)
        value *= is_decimal ? 1000 : 1024;
    if (value > (double)(GIB * GIB))
        return -ERANGE;
    *ret = (uint64_t)value;
    return 0;
}

ShortText text_from_bytes(uint64_t bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB"};
    ShortText out;
    snprintf(out.text, sizeof out.text, "%" PRIu64 " B", bytes);
    double value = (double)bytes;
    for (size_t i = 0; i < COUNT_OF(units) && value >= 1024; i++) {
        value /= 1024;
        snprintf(out.text, sizeof out.text, "%.1f %s", value, units[i]);
    }
    return out;
}
