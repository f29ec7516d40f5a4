/* Picks FreeRTOS's tables of run times out of a log. */
#pragma once

#include "import/import.h"

#define TASK_TABLES_MAX_ROWS 1000000
#define TASK_TABLES_MAX_TASKS 1024

typedef struct TaskRow {
    uint32_t name; /* in `names` */
    uint32_t twin; /* from 0, among the tasks of that name */
    uint64_t time;
} TaskRow;

typedef struct TaskTable {
    size_t first, count;
    bool is_since_boot; /* as vTaskGetRunTimeStats has it; ESP-IDF's example has one interval */
    int64_t logged_ns;
    uint64_t most_percent, sum_percent;
} TaskTable;

/* A zeroed one is empty. */
typedef struct TaskTables {
    Interner names;
    ARRAY(TaskRow) rows;
    ARRAY(TaskTable) all;
} TaskTables;

void task_tables_release(TaskTables *tables);

Confidence task_tables_rate_line(Word line);

/* Reads all lines. A last table that is cut off is left out, with a note. */
int task_tables_read(Import *import, TaskTables *tables, Error *error);
