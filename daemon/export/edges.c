/* CSV with one row for each caller and callee, the heaviest first. */
#include <inttypes.h>

#include "export/escape.h"
#include "export/export.h"
#include "model/profile/call_graph.h"

typedef struct Pair {
    uint32_t caller, callee; /* in `names` */
    uint64_t value, samples;
} Pair;

typedef struct EdgeListing {
    CallGraph graph;
    Interner names, keys;
    ARRAY(Pair) pairs;
    Buffer text;
} EdgeListing;

static void listing_release(EdgeListing *listing)
{
    call_graph_release(&listing->graph);
    interner_release(&listing->names);
    interner_release(&listing->keys);
    array_release(&listing->pairs);
    buffer_release(&listing->text);
}

static int add_call(EdgeListing *listing, uint32_t site_id, bool with_lines)
{
    const CallGraph *graph = &listing->graph;
    const GraphSite *site = graph_site(graph, site_id);
    uint32_t key[2], id;
    buffer_clear(&listing->text);
    buffer_printf(&listing->text, "%s", graph_text(graph, graph->functions.items[site->function].name));
    if (with_lines && site->line)
        buffer_printf(&listing->text, " %s:%" PRIu32, path_base(graph_text(graph, site->source)), site->line);
    if (listing->text.failed || interner_add_string(&listing->names, buffer_text(&listing->text), &key[0]) < 0 ||
        interner_add_string(&listing->names, graph_text(graph, graph->functions.items[site->callee - 1].name),
                            &key[1]) < 0 ||
        interner_add(&listing->keys, key, sizeof key, &id) < 0 || ARRAY_EXTEND(&listing->pairs, id + 1) < 0)
        return -ENOMEM;
    Pair *pair = &listing->pairs.items[id];
    *pair = (Pair){key[0], key[1], pair->value + graph_sums(graph, site_id)[1],
                   pair->samples + graph_sums(graph, site_id)[0]};
    return 0;
}

static int by_value(const void *left, const void *right, void *names)
{
    const Pair *a = left, *b = right;
    return COMPARE(b->value, a->value) ?: strcmp(interner_key(names, a->caller), interner_key(names, b->caller))
               ?: strcmp(interner_key(names, a->callee), interner_key(names, b->callee));
}

static int write_edges(const Export *export)
{
    SCOPED(listing_release) EdgeListing listing = {0};
    int r = call_graph_build(export->profile, export->edges, &listing.graph);
    for (uint32_t id = 0; r == 0 && id < listing.graph.sites.count; id++)
        if (graph_site(&listing.graph, id)->callee && graph_site(&listing.graph, id)->function != GRAPH_ROOT)
            r = add_call(&listing, id, export->flags->lines);
    if (r < 0)
        return r;
    if (listing.pairs.count)
        qsort_r(listing.pairs.items, listing.pairs.count, sizeof(Pair), by_value, &listing.names);
    listing.pairs.count = MINIMUM(listing.pairs.count, export->limit);

    const char *unit = profile_string(export->profile, export->profile->unit);
    fprintf(export->out, "caller,callee,value_%.*s,samples\n", (int)label_name_length(unit), unit);
    ARRAY_EACH(pair, &listing.pairs) {
        write_csv_field(export->out, interner_key(&listing.names, pair->caller));
        putc(',', export->out);
        write_csv_field(export->out, interner_key(&listing.names, pair->callee));
        fprintf(export->out, ",%" PRIu64 ",%" PRIu64 "\n", pair->value, pair->samples);
    }
    return 0;
}

const Exporter exporter_edges = {.name = "edges", .shows_calls = true, .write = write_edges};
