#include "import/text/outline.h"

void outline_release(Outline *outline)
{
    array_release(&outline->open);
}

void outline_close(Outline *outline, size_t depth)
{
    Import *import = outline->import;
    for (; outline->open.count && outline->open.items[outline->open.count - 1].depth >= depth; outline->open.count--) {
        const OutlineRow *row = &outline->open.items[outline->open.count - 1];
        if (!row->values[0] && !row->values[1])
            continue;
        import->stack.count = 0;
        for (size_t i = outline->open.count; i-- > 0 && import->stack.count <= IMPORT_MAX_FRAMES;)
            import_push(import, outline->open.items[i].frame);
        for (size_t i = 0; i < OUTLINE_MAX_TYPES; i++)
            import_count(import, outline->types[i], row->values[i], 0);
    }
}

/* Values are rounded, so children may add up to more than their parent. */
void outline_add(Outline *outline, const OutlineRow *row)
{
    outline_close(outline, row->depth);
    for (size_t i = 0; outline->is_inclusive && outline->open.count && i < OUTLINE_MAX_TYPES; i++) {
        uint64_t *own = &outline->open.items[outline->open.count - 1].values[i];
        *own -= MINIMUM(*own, row->values[i]);
    }
    if (ARRAY_PUSH(&outline->open, *row) < 0)
        outline->import->failure = -ENOMEM;
}
