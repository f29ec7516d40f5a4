#include "export/findings.h"

/* For a message that has no fix of its own. */
#define LAST_RESORT "mend that and try again. The service's log may say more: journalctl -u profd"

static const char *const check_names[CHECK_COUNT] = {
    [CHECK_SERVICE] = "service",       [CHECK_CONFIG] = "config", [CHECK_KERNEL] = "kernel",
    [CHECK_PRIVILEGES] = "privileges", [CHECK_STORE] = "store",   [CHECK_SYMBOLS] = "symbols",
};

static const char *const verdict_names[VERDICT_COUNT] = {
    [VERDICT_OK] = "ok", [VERDICT_UNKNOWN] = "unknown", [VERDICT_WARNING] = "warning", [VERDICT_FAILURE] = "failure"};

enum {
    AT_CHECK,
    AT_RESULT,
    AT_FINDING,
    AT_FIX,
    FIELD_COUNT
};

static const Column columns[FIELD_COUNT] = {
    [AT_CHECK] = {"check", .kind = COLUMN_TEXT},
    [AT_RESULT] = {"result", .kind = COLUMN_TEXT},
    [AT_FINDING] = {"finding", .kind = COLUMN_TEXT},
    [AT_FIX] = {"fix", .kind = COLUMN_TEXT},
};

static void add_row(Table *table, const Finding *finding)
{
    const char *semicolon = finding->verdict == VERDICT_OK ? NULL : strstr(finding->text, "; ");
    AUTO(free)
    char *cause = strndup(finding->text, semicolon ? (size_t)(semicolon - finding->text) : strlen(finding->text));
    table->failed |= !cause;
    table_text(table, check_names[finding->check]);
    table_text(table, verdict_names[finding->verdict]);
    table_text(table, cause ?: "");
    if (semicolon)
        table_text(table, semicolon + strlen("; "));
    else
        table_text(table, finding->verdict == VERDICT_OK ? "" : LAST_RESORT);
}

/* Findings and fixes are sentences, too long to stand side by side. */
static void write_text(const Table *table, FILE *out)
{
    for (size_t row = 0; row < table_row_count(table); row++) {
        const char *fields[FIELD_COUNT];
        for (size_t i = 0; i < FIELD_COUNT; i++)
            fields[i] = interner_key(&table->texts, table_row(table, row)[i].text);
        fprintf(out, "%-12s%-9s%s\n", fields[AT_CHECK], fields[AT_RESULT], fields[AT_FINDING]);
        if (*fields[AT_FIX])
            fprintf(out, "%-12s%-9s%s\n", "", "  fix:", fields[AT_FIX]);
    }
}

int export_findings(const Findings *findings, TableFormat format, FILE *out)
{
    SCOPED(table_release) Table table = {0};
    table_add_columns(&table, columns, FIELD_COUNT);
    for (Check check = 0; check < CHECK_COUNT; check++)
        ARRAY_EACH(finding, &findings->list)
            if (finding->check == check)
                add_row(&table, finding);
    if (findings->failed || table.failed)
        return -ENOMEM;
    if (format == TABLE_TEXT)
        write_text(&table, out);
    else
        export_table(&table, format, 0, out);
    return 0;
}

void findings_describe(const Findings *findings, Buffer *out)
{
    size_t failures = findings_count(findings, VERDICT_FAILURE), warnings = findings_count(findings, VERDICT_WARNING),
           unknown = findings_count(findings, VERDICT_UNKNOWN);
    buffer_printf(out, "%zu failure%s, %zu warning%s", failures, failures == 1 ? "" : "s", warnings,
                  warnings == 1 ? "" : "s");
    if (unknown)
        buffer_printf(out, ", %zu not checked", unknown);
}
