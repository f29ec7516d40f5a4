/* The findings of profctl doctor, check by check, each with its fix. */
#pragma once

#include "export/table_formats.h"
#include "model/answer/findings.h"

/* 0 or -ENOMEM. */
int export_findings(const Findings *findings, TableFormat format, FILE *out);

/* Such as "1 failure, 2 warnings". */
void findings_describe(const Findings *findings, Buffer *out);
