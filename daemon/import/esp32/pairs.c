#include "import/esp32/pairs.h"

#include "import/estimate.h"

void pairs_init(Pairs *pairs, Import *import)
{
    static const char *const names[] = {
        [PAIR_CAPTURES] = "captures", [PAIR_CYCLES] = "cycles", [PAIR_INSTRUCTIONS] = "instructions"};
    *pairs = (Pairs){.edges = {import, .type_count = PAIR_VALUE_COUNT}};
    for (PairValue value = 0; value < PAIR_VALUE_COUNT; value++)
        pairs->edges.types[value] = import_type(import, word_of(names[value]), word_of("count"));
    if (!import->failure)
        pairs->edges.types[PAIR_CAPTURES]->guesses_samples = true;
}

void pairs_release(Pairs *pairs)
{
    edges_release(&pairs->edges);
    interner_release(&pairs->keys);
    array_release(&pairs->places);
    array_release(&pairs->frames);
}

bool pairs_find(Pairs *pairs, const void *key, size_t size, uint32_t *ret_place)
{
    int r = interner_add(&pairs->keys, key, size, ret_place);
    if (r < 0)
        pairs->edges.import->failure = r;
    return r <= 0;
}

static EdgeEnd end_of(const Pairs *pairs, size_t node)
{
    return (EdgeEnd){(uint32_t)node, pairs->frames.items[node], pairs->frames.items[node]};
}

void pairs_name(Pairs *pairs, Word module, const CodeName *names, size_t count)
{
    Import *import = pairs->edges.import;
    size_t first = pairs->frames.count;
    int r = 0;
    for (size_t i = 0; i < count && r == 0; i++)
        r = ARRAY_PUSH(&pairs->frames, import_symbol(import, module, FILE_USER, names[i]));
    if (r < 0 || ARRAY_PUSH(&pairs->places,
                            (PairPlace){end_of(pairs, first), .outermost = end_of(pairs, first + count - 1)}) < 0)
        import->failure = -ENOMEM;
}

void pairs_add(Pairs *pairs, uint32_t caller, uint32_t callee, const uint64_t values[PAIR_VALUE_COUNT])
{
    Import *import = pairs->edges.import;
    if (import->failure)
        return;
    PairPlace *from = &pairs->places.items[caller], *to = &pairs->places.items[callee];
    edges_add(&pairs->edges, &(Edge){from->innermost, to->outermost, values[PAIR_CAPTURES]}, values);
    for (PairValue value = 0; value < PAIR_VALUE_COUNT; value++)
        if ((from->spent[value] += values[value]) > INT64_MAX || (to->received[value] += values[value]) > INT64_MAX)
            import->failure = -EOVERFLOW;
}

void pairs_deliver(Pairs *pairs)
{
    ARRAY_EACH(place, &pairs->places) {
        uint64_t own[PAIR_VALUE_COUNT], all[PAIR_VALUE_COUNT];
        for (PairValue value = 0; value < PAIR_VALUE_COUNT; value++) {
            all[value] = MAXIMUM(place->received[value], place->spent[value]);
            own[value] = all[value] - place->spent[value];
        }
        edges_add(&pairs->edges, &(Edge){.caller = place->innermost}, own);
        for (uint32_t node = place->innermost.node; node < place->outermost.node; node++)
            edges_add(&pairs->edges, &(Edge){end_of(pairs, node + 1), end_of(pairs, node), all[PAIR_CAPTURES]}, all);
    }
    estimate_deliver(&pairs->edges);
}
