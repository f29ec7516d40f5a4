/* The part of the json format that other JSON answers have too. */
#pragma once

#include <stdio.h>

#include "model/quality.h"

/* Writes the members from `lost` to `notes`, each after a comma. */
void json_write_missing(FILE *out, const Quality *quality);
