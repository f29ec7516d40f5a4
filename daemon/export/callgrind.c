/* The callgrind format, for KCachegrind and callgrind_annotate. Each type is an event. */
#include <inttypes.h>

#include "export/describe.h"
#include "model/profile/call_graph.h"

#define UNKNOWN "???"

/* Each has its own numbers for abbreviations. */
typedef enum WrittenNameKind {
    NAME_OBJECT,
    NAME_FILE,
    NAME_FUNCTION,
    NAME_KIND_COUNT,
} WrittenNameKind;

typedef struct CallgrindWriter {
    CallGraph graph;
    FILE *out;
    IdArray order;
    Interner written[NAME_KIND_COUNT];
    bool failed;
} CallgrindWriter;

static void writer_release(CallgrindWriter *writer)
{
    call_graph_release(&writer->graph);
    array_release(&writer->order);
    for (WrittenNameKind kind = 0; kind < NAME_KIND_COUNT; kind++)
        interner_release(&writer->written[kind]);
}

static void write_name(CallgrindWriter *writer, const char *setting, WrittenNameKind kind, uint32_t text,
                       uint32_t level)
{
    uint32_t key[] = {text, level}, id = 0;
    int r = interner_add(&writer->written[kind], key, sizeof key, &id);
    writer->failed |= r < 0;
    fprintf(writer->out, "%s=(%" PRIu32 ")", setting, id + 1);
    if (r > 0)
        fprintf(writer->out, " %s", text ? graph_text(&writer->graph, text) : UNKNOWN);
    if (r > 0 && level > 1)
        fprintf(writer->out, "'%" PRIu32, level);
    putc('\n', writer->out);
}

static void write_values(const CallgrindWriter *writer, const uint64_t *values)
{
    for (size_t kind = 0; kind < writer->graph.kind_count; kind++)
        fprintf(writer->out, " %" PRIu64, values[kind]);
    putc('\n', writer->out);
}

/* callgrind_annotate shortens the paths of fl= and not those of cfi=, so that is left out where it may be. */
static void write_callee(CallgrindWriter *writer, const GraphSite *site)
{
    const GraphFunction *functions = writer->graph.functions.items, *callee = &functions[site->callee - 1];
    GraphFunction caller = site->function == GRAPH_ROOT ? (GraphFunction){0} : functions[site->function];
    if (callee->object != caller.object)
        write_name(writer, "cob", NAME_OBJECT, callee->object, 0);
    if (callee->source != caller.source || callee->source != site->source)
        write_name(writer, "cfi", NAME_FILE, callee->source, 0);
    write_name(writer, "cfn", NAME_FUNCTION, callee->name, callee->level);
}

/* A profile of samples has no numbers of calls, so those of the samples stand there. */
static void write_site(CallgrindWriter *writer, uint32_t id)
{
    const GraphSite *site = graph_site(&writer->graph, id);
    const uint64_t *sums = graph_sums(&writer->graph, id);
    if (site->callee) {
        write_callee(writer, site);
        fprintf(writer->out, "calls=%" PRIu64 " 0\n", sums[0] ?: 1);
    }
    fprintf(writer->out, "%" PRIu32, site->line);
    write_values(writer, sums + 1);
}

static int by_function_and_line(const void *left, const void *right, void *graph)
{
    const GraphSite *a = graph_site(graph, *(const uint32_t *)left), *b = graph_site(graph, *(const uint32_t *)right);
    return COMPARE(a->function, b->function) ?: COMPARE(a->source, b->source) ?: COMPARE(a->line, b->line)
               ?: COMPARE(a->callee, b->callee);
}

/* Readers take a function's inclusive cost from its callers if it has any, so it cannot also be a root. */
static int choose_sites(CallgrindWriter *writer, uint64_t *totals)
{
    const CallGraph *graph = &writer->graph;
    bool needs_root = false;
    for (uint32_t id = 0; id < graph->sites.count; id++) {
        const GraphSite *site = graph_site(graph, id);
        needs_root |= site->function == GRAPH_ROOT && graph->functions.items[site->callee - 1].is_called;
        for (size_t kind = 0; kind < graph->kind_count && !site->callee; kind++)
            totals[kind] += graph_sums(graph, id)[1 + kind];
    }
    for (uint32_t id = 0; id < graph->sites.count; id++)
        if ((needs_root || graph_site(graph, id)->function != GRAPH_ROOT) && ARRAY_PUSH(&writer->order, id) < 0)
            return -ENOMEM;
    if (writer->order.count)
        qsort_r(writer->order.items, writer->order.count, sizeof(uint32_t), by_function_and_line, (void *)graph);
    return 0;
}

static void write_head(CallgrindWriter *writer, const Export *export, const uint64_t *totals)
{
    const Profile *profile = export->profile;
    SCOPED(buffer_release) Buffer text = {0};
    describe_quality(export, &text);
    fputs("# callgrind format\nversion: 1\ncreator: profd\n", writer->out);
    for (char *rest = (char *)text.bytes; rest;)
        fprintf(writer->out, "desc: Note: %s\n", strsep(&rest, "\n"));
    fputs("positions: line\n", writer->out);
    for (const ProfileKind *kind = profile->kinds; kind < profile->kinds + profile->kind_count; kind++)
        fprintf(writer->out, "event: %s : %s (%s)\n", profile_string(profile, kind->type),
                profile_string(profile, kind->type), profile_string(profile, kind->unit));
    fputs("events:", writer->out);
    for (const ProfileKind *kind = profile->kinds; kind < profile->kinds + profile->kind_count; kind++)
        fprintf(writer->out, " %s", profile_string(profile, kind->type));
    fputs("\nsummary:", writer->out);
    write_values(writer, totals);
    writer->failed |= text.failed;
}

/* Returns its source. */
static uint32_t begin_function(CallgrindWriter *writer, uint32_t id)
{
    GraphFunction function = id == GRAPH_ROOT ? (GraphFunction){.level = 1} : writer->graph.functions.items[id];
    writer->failed |= id == GRAPH_ROOT && interner_add_string(&writer->graph.strings, MARKER_ALL, &function.name) < 0;
    putc('\n', writer->out);
    write_name(writer, "ob", NAME_OBJECT, function.object, 0);
    write_name(writer, "fl", NAME_FILE, function.source, 0);
    write_name(writer, "fn", NAME_FUNCTION, function.name, function.level);
    return function.source;
}

static int write_callgrind(const Export *export)
{
    SCOPED(writer_release) CallgrindWriter writer = {.out = export->out};
    uint64_t totals[PROFILE_MAX_KINDS] = {0};
    if (call_graph_build(export->profile, export->edges, &writer.graph) < 0 || choose_sites(&writer, totals) < 0)
        return -ENOMEM;
    write_head(&writer, export, totals);
    uint32_t source = 0;
    ARRAY_EACH(id, &writer.order) {
        const GraphSite *site = graph_site(&writer.graph, *id);
        if (id == writer.order.items || site->function != graph_site(&writer.graph, id[-1])->function)
            source = begin_function(&writer, site->function);
        if (EXCHANGE(source, site->source) != site->source)
            write_name(&writer, "fi", NAME_FILE, source, 0);
        write_site(&writer, *id);
    }
    fputs("\ntotals:", writer.out);
    write_values(&writer, totals);
    return writer.failed ? -ENOMEM : 0;
}

const Exporter exporter_callgrind = {.name = "callgrind",
                                     .shows_calls = true,
                                     .shows_lines = true,
                                     .takes_several_types = true,
                                     .write = write_callgrind};
