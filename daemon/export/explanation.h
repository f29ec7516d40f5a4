/* The formats of profctl explain. */
#pragma once

#include "export/table_formats.h"
#include "model/answer/explanation.h"

/* 0 or -ENOMEM. The caller checks the stream. */
int export_explanation(const Explanation *explanation, TableFormat format, int32_t utc_offset_s, FILE *out);
