/* Prometheus's text format, version 0.0.4. docs/dashboards.md lists the metrics. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "model/window/totals.h"

/* `status` is the object that export/status.h takes. */
void export_prometheus(json_t *status, const Totals *totals, FILE *out);
