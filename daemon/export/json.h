/* The parts of the json format that other JSON answers have too. */
#pragma once

#include <stdio.h>

#include "model/profile/profile.h"

/* Opens the object, with `type` and `unit`. */
void json_write_type(FILE *out, const Profile *profile);

/* Writes the members `start_ns`, `end_ns` and `collected_ns`. */
void json_write_range(FILE *out, TimeRange range, int64_t collected_ns);

/* Write the members from `samples`, or from `lost`, to `notes`, each after a comma. */
void json_write_quality(FILE *out, const Quality *quality);
void json_write_missing(FILE *out, const Quality *quality);

/* As an object. */
void json_write_labels(FILE *out, Labels labels);
