/* A comparison's rows, for the formats top, csv and json. */
#pragma once

#include "export/export.h"

int diff_write_text(const Export *export);
int diff_write_csv(const Export *export);
int diff_write_json(const Export *export);
