/* What profctl doctor has found. */
#pragma once

#include "base/array.h"

/* In the order in which they are shown. */
typedef enum Check {
    CHECK_SERVICE,
    CHECK_CONFIG,
    CHECK_KERNEL,
    CHECK_PRIVILEGES,
    CHECK_STORE,
    CHECK_SYMBOLS,
    CHECK_COUNT,
} Check;

typedef enum Verdict {
    VERDICT_OK,
    VERDICT_UNKNOWN, /* it could not be checked */
    VERDICT_WARNING, /* profd works, but less well */
    VERDICT_FAILURE, /* it keeps profd from working */
    VERDICT_COUNT,
} Verdict;

typedef struct Finding {
    Check check;
    Verdict verdict;
    char *text; /* printable UTF-8. As in any message, a semicolon parts the cause from the fix */
} Finding;

/* A zeroed one is empty. It remembers a want of memory. */
typedef struct Findings {
    ARRAY(Finding) list;
    bool failed;
} Findings;

void findings_release(Findings *findings);

/* A text that is there already is not added again. */
void findings_add(Findings *findings, Check check, Verdict verdict, const char *format, ...) PRINTF(4, 5);

size_t findings_count(const Findings *findings, Verdict verdict);
