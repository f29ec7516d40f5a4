#include "export/json_members.h"

#define SHARE_DIGITS 9

void json_put_type(JsonWriter *json, const Profile *profile)
{
    json_put_text(json, "type", profile_string(profile, profile->type));
    json_put_text(json, "unit", profile_string(profile, profile->unit));
}

void json_put_range(JsonWriter *json, TimeRange range, int64_t collected_ns)
{
    json_put_signed(json, "start_ns", range.start_ns);
    json_put_signed(json, "end_ns", range.end_ns);
    json_put_signed(json, "collected_ns", collected_ns);
}

void json_put_quality(JsonWriter *json, const Quality *quality)
{
    json_put_unsigned(json, "samples", quality->samples);
    json_put_real(json, "whole", share_of(quality->whole_samples, quality->samples), SHARE_DIGITS);
    json_put_real(json, "named", share_of(quality->named_frames, quality->frames), SHARE_DIGITS);
    json_put_missing(json, quality);
}

void json_put_origin(JsonWriter *json, const Quality *quality)
{
    json_put_text(json, "host", quality->host);
    json_put_text(json, "selector", quality_selector(quality).text);
}

void json_put_missing(JsonWriter *json, const Quality *quality)
{
    json_put_origin(json, quality);
    json_put_unsigned(json, "lost", quality_lost(quality));
    json_begin_object(json, "lost_by_reason", &json_one_line);
    ARRAY_EACH(lost, &quality->lost)
        json_put_unsigned(json, lost->reason, lost->samples);
    json_end(json);

    if (quality->unmatched.is_of_spans) {
        json_put_unsigned(json, "starts_without_end", quality->unmatched.starts);
        json_put_unsigned(json, "ends_without_start", quality->unmatched.ends);
    }
    if (quality->unmatched.is_of_heaps)
        json_put_unsigned(json, "unknown_releases", quality->unmatched.releases);
    json_put_unsigned(json, "skipped", quality->skipped);

    json_begin_array(json, "gaps", &json_inner_lines);
    ARRAY_EACH(gap, &quality->gaps) {
        json_begin_object(json, NULL, &json_one_line);
        json_put_signed(json, "start_ns", gap->start_ns);
        json_put_signed(json, "end_ns", gap->end_ns);
        json_end(json);
    }
    json_end(json);

    json_begin_array(json, "notes", &json_inner_lines);
    ARRAY_EACH(note, &quality->notes)
        json_put_text(json, NULL, *note);
    json_end(json);
}

void json_put_labels(JsonWriter *json, const char *key, Labels labels)
{
    json_begin_object(json, key, &json_one_line);
    LABELS_EACH(name, labels)
        json_put_text(json, name, label_value(name));
    json_end(json);
}

void json_put_value(JsonWriter *json, const Profile *profile, const char *name, uint64_t value)
{
    const char *unit = profile_string(profile, profile->unit);
    char key[256];
    snprintf(key, sizeof key, "%s_%.*s", name, (int)label_name_length(unit), unit);
    json_put_unsigned(json, key, value);
}
