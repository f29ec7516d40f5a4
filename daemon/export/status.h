/* The daemon's status: as the JSON object itself, as CSV with one row for each value, or as text for people. */
#pragma once

#include <jansson.h>

#include "export/table_formats.h"

/* docs/commands.md lists the object's keys. */
void export_status(json_t *status, TableFormat format, FILE *out);
