/* The starts and ends of processes, in a form that stays small however many there are. docs/store.md gives its bytes.
 */
#pragma once

#include "base/interner.h"
#include "model/labels.h"

/* The values of the label `exit`, beside a status and a signal's name. */
#define EXIT_OOM "oom"
#define EXIT_EXEC "exec"       /* it went on as another program */
#define EXIT_UNKNOWN "unknown" /* its record was lost */

/* Those of the label `event`. */
#define EVENT_OF_RESTART "restart"
#define EVENT_OF_DEPLOY "deploy"

/* Stored in segments. */
typedef enum ProcessRowKind {
    PROCESS_ROW_START = 0, /* of a process that went on running */
    PROCESS_ROW_END = 1,   /* of such a one, or of one that is older than the data */
    PROCESS_ROW_WHOLE = 2, /* both, of a brief one */
    PROCESS_ROW_KIND_COUNT,
} ProcessRowKind;

/* One process, or several that have the same labels. */
typedef struct ProcessRow {
    uint32_t key; /* stands for its labels */
    ProcessRowKind kind;
    uint64_t count;
    int64_t start_ns, end_ns; /* the first, and the last; a start has its own time for an end */
    uint32_t pid;             /* of the last */
    uint64_t cpu_ns;          /* of all */
    uint64_t peak_bytes;      /* of the largest, or 0 if it is unknown */
} ProcessRow;

typedef ARRAY(ProcessRow) ProcessRows;

/* Adds another row's processes to a row, which may be a zeroed one. */
void process_row_merge(ProcessRow *row, const ProcessRow *other);

/* Whether a value of `exit` says that something went wrong. */
bool exit_is_failure(const char *exit);

/* Whether it is a signal that a program's own fault raises. */
bool exit_is_fault(const char *exit);

typedef struct RowRun {
    uint32_t count, last;
} RowRun;

/* A zeroed one is empty. */
typedef struct ProcessLog {
    ProcessRows rows;
    Interner keys; /* each with a kind */
    ARRAY(RowRun) runs;
} ProcessLog;

void process_log_release(ProcessLog *log);

/* Brief processes with one key share a row. The others stay apart, so that starts can meet their ends, up to a limit.
 */
int process_log_add(ProcessLog *log, const ProcessRow *row);

/* Times are stored as distances from `base_ns`. The second is false at the end, and fails the cursor for a bad row. */
void process_row_write(const ProcessRow *row, int64_t base_ns, Buffer *out);
bool process_row_read(Cursor *bytes, int64_t base_ns, ProcessRow *ret);
