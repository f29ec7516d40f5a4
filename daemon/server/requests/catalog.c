#include "server/requests/catalog.h"

#include <assert.h>

#include "base/io.h"
#include "export/table_formats.h"
#include "server/requests/reply.h"
#include "source/gpu/drivers.h"
#include "source/pmu/event_names.h"

static bool row_has(const Table *table, size_t row, const char *text)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (strcasestr(interner_key(&table->texts, table_row(table, row)[i].text), text))
            return true;
    return false;
}

static void keep_rows_with(Table *table, const char *text)
{
    size_t kept = 0;
    for (size_t row = 0; row < table_row_count(table); row++)
        if (row_has(table, row, text))
            memmove(table_row(table, kept++), table_row(table, row), table->column_count * sizeof(Cell));
    table->cells.count = kept * table->column_count;
}

static void list_events(const char *sysfs, Table *table, StringArray *notes)
{
    Error error;
    if (event_names_list(sysfs, table, &error) < 0)
        strings_push(notes, error.message);
    if (!pmu_has_cores(sysfs))
        strings_push(notes, "this machine shows no PMU for its cores, so their hardware events cannot be used here");
}

static void list_gpu_counters(UNUSED const char *sysfs, Table *table, UNUSED StringArray *notes)
{
    gpu_drivers_list_counters(table);
}

typedef struct Catalog {
    const char *name;
    void (*list)(const char *sysfs, Table *table, StringArray *notes);
} Catalog;

static const Catalog catalogs[] = {
    {"events", list_events},
    {"gpu-counters", list_gpu_counters},
};

static const Catalog *find_catalog(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(catalogs); i++)
        if (string_equal(catalogs[i].name, name))
            return &catalogs[i];
    return NULL;
}

bool request_is_for_catalog(const Profd__List *request)
{
    return find_catalog(request->what) != NULL;
}

void request_catalog(const char *sysfs, Connection *connection, const Profd__List *request)
{
    SCOPED(table_release) Table table = {0};
    SCOPED(strings_release) StringArray notes = {0};
    TableFormat format;
    Error error;
    int r = table_format_find(request->format, &format, &error);
    if (r < 0)
        return request_fail(connection, r, &error);
    const Catalog *catalog = find_catalog(request->what);
    assert(catalog);
    catalog->list(sysfs, &table, &notes);

    AUTO(free) char *text = NULL;
    size_t size = 0;
    FILE *out = table.failed ? NULL : open_memstream(&text, &size);
    if (out) {
        keep_rows_with(&table, request->selection ? request->selection->selector : "");
        export_table(&table, format, 0, out);
    }
    if (!table.cells.count)
        strings_push(&notes, "none has that text in its name or its description");
    int fd = out && fclose(out) == 0 ? io_memory_file(text, size) : -1;
    Profd__Done done = PROFD__DONE__INIT;
    done.n_notes = notes.count;
    done.notes = notes.items;
    if (fd < 0)
        request_fail_memory(connection);
    else
        connection_finish_with_file(connection, fd, size, &done);
}
