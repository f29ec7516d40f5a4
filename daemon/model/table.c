#include "model/table.h"

void table_release(Table *table)
{
    array_release(&table->rows);
    strings_release(&table->texts);
}

int table_add(Table *table, Row row)
{
    for (size_t i = 0; i < table->column_count; i++) {
        if (!row.cells[i].text)
            continue;
        if (strings_push(&table->texts, row.cells[i].text) < 0)
            return -ENOMEM;
        row.cells[i].text = table->texts.items[table->texts.count - 1];
    }
    return ARRAY_PUSH(&table->rows, row);
}
