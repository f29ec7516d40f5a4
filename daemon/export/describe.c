#include "export/describe.h"

#include <inttypes.h>

#include "base/clock.h"

static bool is_time(const Profile *profile)
{
    return string_equal(profile_string(profile, profile->unit), "ns");
}

ShortText describe_value(const Profile *profile, uint64_t value)
{
    ShortText text;
    snprintf(text.text, sizeof text.text, "%" PRIu64, value);
    return is_time(profile) ? duration_format((int64_t)value) : text;
}

void describe_profile(const Export *export, Buffer *out)
{
    const Profile *profile = export->profile;
    buffer_printf(out, "%s: %s", profile_string(profile, profile->type),
                  describe_value(profile, profile_total(profile)).text);
    describe_range(profile->range, export->options.utc_offset_s, out);
}

void describe_range(TimeRange range, int32_t offset_s, Buffer *out)
{
    int64_t length_ns = range.end_ns - range.start_ns;
    if (length_ns <= 0)
        return;
    ShortText start = date_format(range.start_ns, offset_s), end = date_format(range.end_ns, offset_s);
    const size_t day = strlen("2026-12-25 ");
    buffer_printf(out, " in %s, from %s to %s", duration_format(length_ns).text, start.text,
                  end.text + (strncmp(start.text, end.text, day) == 0 ? day : 0));
    if (offset_s)
        buffer_printf(out, " %c%02d:%02d", offset_s < 0 ? '-' : '+', abs(offset_s / 3600), abs(offset_s / 60 % 60));
    else
        buffer_printf(out, " UTC");
}

int describe_heading(const Export *export)
{
    SCOPED(buffer_release) Buffer text = {0};
    describe_profile(export, &text);
    buffer_printf(&text, "\n");
    quality_describe(&export->profile->quality, &text);
    fprintf(export->out, "%s\n%s", buffer_text(&text), export->profile->samples.count ? "\n" : "");
    return text.failed ? -ENOMEM : 0;
}

void describe_rest(const Export *export, size_t count, size_t limit, const char *what)
{
    if (count > limit)
        fprintf(export->out, "... and %zu more %s%s (--limit shows more)\n", count - limit, what,
                count - limit > 1 ? "s" : "");
}
