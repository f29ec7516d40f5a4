/* V8's .heapprofile, as node --heap-prof writes it: a call tree, with the bytes that each node allocated and still
 * holds. */
#include <assert.h>

#include "import/chrome/items.h"
#include "import/samples.h"

/* For each node, the number of sampled allocations that its size was estimated from. */
static int count_samples(const Document *document, IdArray *counts)
{
    SCOPED(interner_release) Interner ids = INTERNER_OF(uint64_t);
    SCOPED(array_release) IdArray node_of_id = {0};
    uint32_t id;
    for (uint32_t node = 0; node < document->top.nodes.count; node++) {
        int r = interner_add(&ids, &document->top.nodes.items[node].id, sizeof(uint64_t), &id);
        if (r < 0 || (r > 0 && ARRAY_PUSH(&node_of_id, node) < 0))
            return -ENOMEM;
    }

    if (ARRAY_EXTEND(counts, document->top.nodes.count) < 0)
        return -ENOMEM;
    ARRAY_EACH(sample, &document->samples)
        if (interner_find(&ids, &sample->id, sizeof sample->id, &id))
            counts->items[node_of_id.items[id]]++;
    return 0;
}

int heap_profile_deliver(const Items *items, Error *error)
{
    Import *import = items->import;
    const V8Part *tree = &items->document->top;
    SCOPED(array_release) IdArray counts = {0};
    SCOPED(array_release) ARRAY(Frame) frames = {0};
    if (count_samples(items->document, &counts) < 0 || ARRAY_EXTEND(&frames, tree->nodes.count) < 0)
        return error_memory(error);

    import_cover_unknown(import);
    ImportedType *type =
        import_type(import, word_of(profile_type_inuse_space.name), word_of(profile_type_inuse_space.unit));
    for (uint32_t index = 0; index < tree->nodes.count && !import->failure; index++) {
        const V8Node *node = &tree->nodes.items[index];
        assert(node->outer <= index);
        frames.items[index] = items_frame_of(items, node);
        if (!node->bytes)
            continue;

        import->stack.count = 0;
        for (uint32_t at = index + 1; at; at = tree->nodes.items[at - 1].outer)
            import_push(import, frames.items[at - 1]);
        import_count(import, type, node->bytes, counts.items[index]);
    }
    return 0;
}
