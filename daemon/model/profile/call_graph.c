#include "model/profile/call_graph.h"

#include "base/text.h"

/* One function in a stack. */
typedef struct CallStep {
    uint32_t name, object, source, line;
    uint32_t level; /* or 0, where that follows from the stack */
} CallStep;

typedef struct GraphBuilder {
    CallGraph *graph;
    const Profile *profile;
    bool is_of_edges, skips_estimates;
    ARRAY(CallStep) steps; /* of all locations that have been met, innermost first */
    IdArray first_step;    /* for each location, + 1 */
    ARRAY(CallStep) path;  /* innermost first */
    IdArray levels;        /* for each name, while a stack is walked */
    Buffer text;
} GraphBuilder;

void call_graph_release(CallGraph *graph)
{
    interner_release(&graph->strings);
    interner_release(&graph->function_keys);
    interner_release(&graph->sites);
    array_release(&graph->functions);
    array_release(&graph->sums);
}

static void builder_release(GraphBuilder *builder)
{
    array_release(&builder->steps);
    array_release(&builder->first_step);
    array_release(&builder->path);
    array_release(&builder->levels);
    buffer_release(&builder->text);
}

/* Exact edges have their levels in their names. */
static uint32_t cut_level(Buffer *name)
{
    const char *quote = strrchr(buffer_text(name), '\'');
    uint64_t level = 1;
    if (quote && text_parse_number(quote + 1, 2, UINT32_MAX, &level) == 0)
        buffer_truncate(name, (size_t)(quote - buffer_text(name)));
    return (uint32_t)level;
}

static int meet_location(GraphBuilder *builder, uint32_t id)
{
    const Profile *profile = builder->profile;
    const ProfileLocation *location = profile_location(profile, id);
    const ProfileFile *file = profile_file(profile, location->file);
    Interner *strings = &builder->graph->strings;
    builder->first_step.items[id] = (uint32_t)builder->steps.count + 1;
    for (uint32_t i = 0; i < location->line_count; i++) {
        profile_frame_text(profile, location, i, false, &builder->text);
        CallStep step = {.line = location->lines[i].line,
                         .level = builder->is_of_edges ? cut_level(&builder->text) : 0};
        uint32_t source = profile_function(profile, location->lines[i].function)->source;
        if (builder->text.failed || interner_add_string(strings, buffer_text(&builder->text), &step.name) < 0 ||
            interner_add_string(strings, profile_string(profile, file->kind == FILE_MARKER ? 0 : file->path),
                                &step.object) < 0 ||
            interner_add_string(strings, profile_string(profile, source), &step.source) < 0 ||
            ARRAY_PUSH(&builder->steps, step) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int add_groups(GraphBuilder *builder, Labels labels)
{
    const StringArray *names = &builder->profile->group_by;
    for (size_t i = names->count; i-- > 0;) {
        const char *value = labels_get(labels, names->items[i]);
        CallStep step = {0};
        buffer_clear(&builder->text);
        buffer_printf(&builder->text, *value ? "%s" : "[no %s]", *value ? value : names->items[i]);
        if (interner_add_string(&builder->graph->strings, buffer_text(&builder->text), &step.name) < 0 ||
            ARRAY_PUSH(&builder->path, step) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* 1 for a stack that is to be passed over. */
static int read_path(GraphBuilder *builder, const TallyItem *sample)
{
    const Profile *profile = builder->profile;
    builder->path.count = 0;
    for (uint32_t node = sample->stack; node; node = profile_node(profile, node)->parent) {
        uint32_t id = profile_node(profile, node)->step;
        if (builder->skips_estimates && profile_is_marker(profile, id, MARKER_ESTIMATED))
            return 1;
        if (!builder->first_step.items[id] && meet_location(builder, id) < 0)
            return -ENOMEM;
        for (uint32_t i = 0; i < profile_location(profile, id)->line_count; i++)
            if (ARRAY_PUSH(&builder->path, builder->steps.items[builder->first_step.items[id] - 1 + i]) < 0)
                return -ENOMEM;
    }
    return builder->is_of_edges ? 0 : add_groups(builder, profile_labels(profile, sample->labels));
}

static int find_function(GraphBuilder *builder, const CallStep *step, uint32_t *ret)
{
    CallGraph *graph = builder->graph;
    uint32_t level = step->level;
    if (!level)
        level = ++builder->levels.items[step->name];
    uint32_t key[] = {step->name, level, step->object};
    int r = interner_add(&graph->function_keys, key, sizeof key, ret);
    if (r <= 0)
        return r;
    return ARRAY_PUSH(&graph->functions, (GraphFunction){step->name, level, step->object, step->source, false});
}

static int add_cost(CallGraph *graph, GraphSite site, const TallyItem *sample, size_t kind)
{
    uint32_t id;
    if (interner_add(&graph->sites, &site, sizeof site, &id) < 0 ||
        ARRAY_EXTEND(&graph->sums, graph->sites.count * (graph->kind_count + 1)) < 0)
        return -ENOMEM;
    graph_sums(graph, id)[0] += kind ? 0 : sample->samples;
    graph_sums(graph, id)[1 + kind] += sample->value;
    if (site.callee && site.function != GRAPH_ROOT)
        graph->functions.items[site.callee - 1].is_called = true;
    return 0;
}

static size_t kind_of(const Profile *profile, const TallyItem *sample)
{
    const char *type = labels_get(profile_labels(profile, sample->labels), LABEL_TYPE);
    for (size_t kind = 1; kind < profile->kind_count; kind++)
        if (string_equal(profile_string(profile, profile->kinds[kind].type), type))
            return kind;
    return 0;
}

/* Among exact edges, a stack of one frame is an own cost, and one of two a call. */
static int add_path(GraphBuilder *builder, const TallyItem *sample)
{
    CallGraph *graph = builder->graph;
    size_t kind = kind_of(builder->profile, sample);
    GraphSite site = {.function = GRAPH_ROOT};
    int r = ARRAY_EXTEND(&builder->levels, graph->strings.count);
    for (size_t i = builder->path.count; r == 0 && i-- > 0;) {
        const CallStep *step = &builder->path.items[i];
        uint32_t function;
        r = find_function(builder, step, &function);
        if (r < 0)
            return r;
        site.callee = function + 1;
        if (!builder->is_of_edges || site.function != GRAPH_ROOT)
            r = add_cost(graph, site, sample, kind);
        site = (GraphSite){function, step->source, step->line, 0};
    }
    if (r < 0)
        return r;
    ARRAY_EACH(step, &builder->path)
        builder->levels.items[step->name] = 0;
    if (!builder->path.count || (builder->is_of_edges && builder->path.count > 1))
        return 0;
    return add_cost(graph, site, sample, kind);
}

static int add_profile(GraphBuilder start)
{
    SCOPED(builder_release) GraphBuilder builder = start;
    if (ARRAY_EXTEND(&builder.first_step, builder.profile->locations.count) < 0)
        return -ENOMEM;
    ARRAY_EACH(sample, &builder.profile->samples) {
        int r = read_path(&builder, sample);
        if (r == 0)
            r = add_path(&builder, sample);
        if (r < 0)
            return r;
    }
    return 0;
}

int call_graph_build(const Profile *profile, const Profile *edges, CallGraph *graph)
{
    *graph =
        (CallGraph){profile->kind_count, .function_keys = INTERNER_OF(uint32_t[3]), .sites = INTERNER_OF(GraphSite)};
    if (interner_add_string(&graph->strings, "", &(uint32_t){0}) < 0)
        return -ENOMEM;
    int r = add_profile((GraphBuilder){graph, profile, .skips_estimates = edges});
    if (r < 0 || !edges)
        return r;
    return add_profile((GraphBuilder){graph, edges, .is_of_edges = true});
}
