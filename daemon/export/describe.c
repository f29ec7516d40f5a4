#include "export/describe.h"

#include <inttypes.h>

#include "base/clock.h"

static bool is_time(const Profile *profile)
{
    return string_equal(profile_string(profile, profile->unit), "ns");
}

bool describes_bytes(const Profile *profile)
{
    return string_equal(profile_string(profile, profile->unit), "bytes");
}

ShortText describe_value(const Profile *profile, uint64_t value)
{
    if (is_time(profile))
        return duration_format((int64_t)value);
    if (describes_bytes(profile))
        return text_from_bytes(value);

    ShortText text;
    snprintf(text.text, sizeof text.text, "%" PRIu64, value);
    return text;
}

int describe_width(const Export *export)
{
    size_t width = strlen(describe_value(export->profile, export->tree->nodes.items[0].total.value).text);
    return (int)MAXIMUM(width, 10);
}

static int decimals_of_rate(double size)
{
    if (size >= 1000 || size == 0)
        return 0;
    return size >= 10 ? 1 : 3;
}

ShortText describe_rate(const Profile *profile, double rate, bool has_sign)
{
    ShortText text;
    double size = rate < 0 ? -rate : rate;
    const char *sign = "";
    if (has_sign && rate != 0)
        sign = rate < 0 ? "-" : "+";

    if (describes_bytes(profile) && (size >= 10 || size == 0))
        snprintf(text.text, sizeof text.text, "%s%.40s", sign,
                 text_from_bytes((uint64_t)MINIMUM(size + 0.5, 1e19)).text);
    else if (describes_bytes(profile))
        snprintf(text.text, sizeof text.text, "%s%.2f B", sign, size);
    else if (!is_time(profile))
        snprintf(text.text, sizeof text.text, "%s%.*f", sign, decimals_of_rate(size), size);
    else if (size >= NS_PER_S && size < 10 * NS_PER_S)
        snprintf(text.text, sizeof text.text, "%s%.3f s", sign, size / NS_PER_S);
    else
        snprintf(text.text, sizeof text.text, "%s%.40s", sign,
                 duration_format((int64_t)MINIMUM(size, (double)(INT64_MAX / 2))).text);
    return text;
}

ShortText describe_ratio(const Change *change)
{
    ShortText text = {"new"};
    if (change->rates[SIDE_BASE] > 0 || change_size(change) == 0)
        snprintf(text.text, sizeof text.text, "%+.1f%%", 100 * change_ratio(change));
    return text;
}

static void describe_comparison(const Export *export, Buffer *out)
{
    const Profile *profile = export->profile;
    const Change *total = &export->comparison->total;
    const char *per = export->comparison->is_per_run ? "a run" : "a second";
    buffer_printf(out, "%s %s: from %s to %s, %s (%s ± %s), %s", profile_string(profile, profile->type),
                  profile->is_level ? "at the end" : per, describe_rate(profile, total->rates[SIDE_BASE], false).text,
                  describe_rate(profile, total->rates[SIDE_COMPARED], false).text, describe_ratio(total).text,
                  describe_rate(profile, change_size(total), true).text,
                  describe_rate(profile, total->error, false).text,
                  change_is_real(total) ? "a change" : "within noise");
}

void describe_sides(const Export *export, Buffer *out)
{
    if (!export->comparison)
        return quality_describe(&export->profile->quality, out);
    for (SideId id = 0; id < SIDE_COUNT; id++) {
        const Side *side = &export->comparison->sides[id];
        buffer_printf(out, "%s", id == SIDE_BASE ? "base" : "\ncompared");
        if (side->run_count > 1)
            buffer_printf(out, ", %zu recordings", side->run_count);
        describe_range(side->range, export->flags->utc_offset_s, out);
        buffer_printf(out, ": ");
        quality_describe(&side->quality, out);
    }
}

static void describe_origin(const char *side, const Quality *quality, Buffer *out)
{
    if (!quality->selector)
        return;
    buffer_printf(out, "\n%shost %s, selector %s", side, *quality->host ? quality->host : "unknown",
                  *quality->selector ? quality_selector(quality).text : "{}");
}

void describe_quality(const Export *export, Buffer *out)
{
    describe_sides(export, out);
    if (export->comparison) {
        describe_origin("base: ", &export->comparison->sides[SIDE_BASE].quality, out);
        describe_origin("compared: ", &export->comparison->sides[SIDE_COMPARED].quality, out);
    } else
        describe_origin("", &export->profile->quality, out);
    ARRAY_EACH(note, &export->profile->quality.notes)
        buffer_printf(out, "\n%s", *note);
    if (export->tree && export->tree->left_out)
        buffer_printf(out,
                      "\n%zu narrow frames are summed as " CALLTREE_OMITTED
                      ", and a search does not see them; --limit shows more, and --focus a part",
                      export->tree->left_out);
}

void describe_profile(const Export *export, Buffer *out)
{
    const Profile *profile = export->profile;
    if (export->comparison)
        return describe_comparison(export, out);
    buffer_printf(
        out, "%s%s%s: %s", profile_string(profile, profile->type),
        profile->is_of_application ? ", application frames" : "", export->flags->invert ? ", inverted" : "",
        describe_value(profile, export->tree ? export->tree->nodes.items[0].total.value : profile_total(profile)).text);
    if (profile->is_level)
        buffer_printf(out, " at %s, as the last state",
                      date_format(profile->level_ns, export->flags->utc_offset_s).text + strlen("2026-12-25 "));
    describe_range(profile_known_range(profile), export->flags->utc_offset_s, out);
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
    describe_sides(export, &text);
    fprintf(export->out, "%s\n%s", buffer_text(&text), export->profile->samples.count ? "\n" : "");
    return text.failed ? -ENOMEM : 0;
}

void describe_omitted(const Export *export, size_t count, size_t limit, const char *what)
{
    if (count > limit)
        fprintf(export->out, "... and %zu more %s%s (--limit shows more)\n", count - limit, what,
                count - limit > 1 ? "s" : "");
}
