/* The table that says where a segment's history and recordings were collected. Failures are the database's. */
#pragma once

#include "store/format/database.h"

/* Its texts are printable UTF-8. */
typedef struct Origin {
    char host[256]; /* empty if it is not known */
    bool is_export;
    char selector[512]; /* that the export was made with */
} Origin;

/* `recording` is 0 for the history, and `selector` NULL unless this is an export. The first origin stays. */
void origin_insert(Database *database, int64_t recording, const char *host, const char *selector);
Origin origin_read(Database *database, int64_t recording);
