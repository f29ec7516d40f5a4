/* The members that several JSON answers have. All but the last function add them to an open object. */
#pragma once

#include "export/json_writer.h"
#include "model/profile/profile.h"

/* `type` and `unit`. */
void json_put_type(JsonWriter *json, const Profile *profile);

/* `start_ns`, `end_ns` and `collected_ns`. */
void json_put_range(JsonWriter *json, TimeRange range, int64_t collected_ns);

/* Those from `samples` to `notes`, and those from `lost` to `notes`. */
void json_put_quality(JsonWriter *json, const Quality *quality);
void json_put_missing(JsonWriter *json, const Quality *quality);

/* As an object of their own. */
void json_put_labels(JsonWriter *json, const char *key, Labels labels);

/* `host` and `selector`. json_put_missing has them too. */
void json_put_origin(JsonWriter *json, const Quality *quality);

/* Its key is NAME_UNIT. */
void json_put_value(JsonWriter *json, const Profile *profile, const char *name, uint64_t value);
