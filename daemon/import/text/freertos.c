/* FreeRTOS's tables of run times. Each becomes a window, with every task's time since the table before. */
#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "import/formats.h"
#include "import/samples.h"
#include "import/text/task_tables.h"

#define WRAP ((uint64_t)1 << 32)

/* A table's rows, by name and then by time. */
typedef struct TaskTableParser {
    TaskRow *rows;
    size_t count;
} TaskTableParser;

static int by_name_and_time(const void *left, const void *right)
{
    const TaskRow *a = left, *b = right;
    return COMPARE(a->name, b->name) ?: COMPARE(a->time, b->time) ?: COMPARE(a->twin, b->twin);
}

static TaskTableParser named(TaskTableParser reading, uint32_t name)
{
    while (reading.count && reading.rows->name != name) {
        reading.rows++;
        reading.count--;
    }
    size_t count = 0;
    while (count < reading.count && reading.rows[count].name == name)
        count++;
    return (TaskTableParser){reading.rows, count};
}

/* A counter that falls has wrapped if it was high, and is otherwise that of a new task. */
static uint64_t gain(uint64_t before, uint64_t now)
{
    if (now >= before)
        return now - before;
    return before >= WRAP / 2 && before < WRAP ? now + WRAP - before : now;
}

/* Rows come in the order of the tasks' states, so twins are matched by their counters. A wrap turns that order round.
 */
static size_t choose_turn(TaskTableParser before, TaskTableParser now)
{
    size_t best = 0;
    double least = 0;
    for (size_t turn = 0; turn < MINIMUM(now.count, 8); turn++) {
        double sum = 0;
        for (size_t i = 0; i < now.count; i++)
            sum += (double)(uint32_t)(now.rows[(i + turn) % now.count].time - before.rows[i].time);
        if (!turn || sum < least)
            best = turn, least = sum;
    }
    return best;
}

/* Returns whether most counters have fallen, as they do when the device starts again. */
static bool find_gains(TaskTableParser before, TaskTableParser now, uint64_t *gains, uint32_t *twins)
{
    size_t fallen = 0, matched = 0;
    for (size_t at = 0; at < now.count;) {
        TaskTableParser own = named((TaskTableParser){now.rows + at, now.count - at}, now.rows[at].name);
        TaskTableParser earlier = named(before, own.rows->name);
        /* Where twins have come or gone, those that have run longest are taken to be the same. */
        size_t common = MINIMUM(own.count, earlier.count),
               turn = own.count == earlier.count ? choose_turn(earlier, own) : 0;
        uint32_t next_twin = 0;
        for (size_t i = 0; i < earlier.count; i++)
            next_twin = MAXIMUM(next_twin, earlier.rows[i].twin + 1);
        for (size_t i = 0; i < own.count; i++) {
            size_t place = at + (i + turn) % own.count;
            const TaskRow *last = i + common >= own.count ? &earlier.rows[i + earlier.count - own.count] : NULL;
            gains[place] = gain(last ? last->time : 0, now.rows[place].time);
            if (last)
                twins[place] = last->twin;
            else if (earlier.count)
                twins[place] = next_twin++;
            else
                twins[place] = now.rows[place].twin;
            matched += last && last->time;
            fallen += last && last->time > now.rows[place].time;
        }
        at += own.count;
    }
    return 2 * fallen > matched;
}

static void add_table(Import *import, const TaskTables *tables, size_t index, TaskTableParser now,
                      const uint64_t *times)
{
    ImportedType *type =
        import_type(import, word_of(profile_type_task_time.name), word_of(profile_type_task_time.unit));
    SCOPED(buffer_release) Buffer name = {0};
    char number[32], total_text[32];
    uint64_t total = 0;
    for (size_t i = 0; i < now.count; i++)
        total += times[i];
    snprintf(number, sizeof number, "%zu", index + 1);
    snprintf(total_text, sizeof total_text, "%" PRIu64, total);
    for (size_t i = 0; i < now.count; i++) {
        buffer_clear(&name);
        buffer_printf(&name, "%s", (const char *)interner_key(&tables->names, now.rows[i].name));
        if (now.rows[i].twin)
            buffer_printf(&name, " #%" PRIu32, now.rows[i].twin + 1);
        import_label_process(import, 0, word_of("FreeRTOS"), word_in(&name));
        import_label(import, word_of(LABEL_TABLE), word_of(number));
        import_label(import, word_of(LABEL_TABLE_TOTAL), word_of(total_text));
        import->stack.count = 0;
        import_push(import, import_function(import, word_in(&name)));
        import_count(import, type, times[i], 1);
    }
}

/* A time of day passes midnight. */
static bool find_times(TaskTables *tables)
{
    int64_t days_ns = 0;
    for (TaskTable *table = tables->all.items; table < tables->all.items + tables->all.count; table++) {
        if (table->logged_ns == LOG_NO_TIME || table->logged_ns > 1000 * NS_PER_DAY)
            return false;
        if (table > tables->all.items && table[-1].logged_ns - (table->logged_ns + days_ns) > 23 * NS_PER_HOUR)
            days_ns += NS_PER_DAY;
        table->logged_ns += days_ns;
        if (table > tables->all.items && table->logged_ns <= table[-1].logged_ns)
            return false;
    }
    return tables->all.count > 1;
}

/* The first table is given the length of the second. */
static void cover_table(Import *import, const TaskTables *tables, size_t index)
{
    const TaskTable *all = tables->all.items;
    int64_t first_ns = all[1].logged_ns - all[0].logged_ns;
    import_cover(import, index ? (uint64_t)(first_ns + all[index - 1].logged_ns - all[0].logged_ns) : 0,
                 (uint64_t)(index ? all[index].logged_ns - all[index - 1].logged_ns : first_ns));
}

static int freertos_read(Import *import, Error *error)
{
    SCOPED(task_tables_release) TaskTables tables = {0};
    int r = task_tables_read(import, &tables, error);
    if (r < 0 || !tables.all.count)
        return r;
    bool is_timed = find_times(&tables);
    TaskTableParser before = {0};
    for (size_t index = 0; index < tables.all.count && !import->failure; index++) {
        const TaskTable *table = &tables.all.items[index];
        TaskTableParser now = {tables.rows.items + table->first, table->count};
        uint64_t times[TASK_TABLES_MAX_TASKS];
        uint32_t twins[TASK_TABLES_MAX_TASKS];
        array_sort(now.rows, now.count, sizeof *now.rows, by_name_and_time);
        if (!table->is_since_boot || find_gains(before, now, times, twins))
            find_gains(before = (TaskTableParser){0}, now, times, twins);
        for (size_t i = 0; i < now.count; i++)
            now.rows[i].twin = twins[i];
        if (table->is_since_boot && !before.count && table->most_percent > 100)
            import_note(import,
                        "its counters have wrapped, so shares are worked out from the times, and those of table %zu, "
                        "which counts from boot, may be wrong",
                        index + 1);
        if (is_timed)
            cover_table(import, &tables, index);
        else
            import_cover_unknown(import);
        add_table(import, &tables, index, now, times);
        before = table->is_since_boot ? now : before;
    }
    return 0;
}

const Importer importer_freertos = {"freertos", .rate_line = task_tables_rate_line, .is_in_logs = true,
                                    .read = freertos_read};
