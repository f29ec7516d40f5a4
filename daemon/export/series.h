/* The formats that a series can be written in. Each returns 0 or -ENOMEM. */
#pragma once

#include <stdio.h>

#include "model/answer/series.h"

int export_series_json(const SeriesSet *set, FILE *out);

/* A profd.SeriesSet. */
int export_series_proto(const SeriesSet *set, FILE *out);
