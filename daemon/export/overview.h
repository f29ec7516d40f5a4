/* The overview as JSON, for the web page alone. Its form is that of OverviewData in gateway/web/lanes.js. */
#pragma once

#include <stdio.h>

#include "model/answer/overview.h"

/* The caller checks the stream. */
void export_overview(const Overview *overview, FILE *out);
