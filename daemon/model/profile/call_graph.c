#include "model/profile/call_graph.h"

#include "base/text.h"

/* One function in a stack. */
typedef struct CallStep {
    uint32_t name, object, source, line;
    uint32_t level; /* or 0, where that follows from the stack */
} CallStep;

typedef struct Building {
    CallGraph *graph;
    const Profile *profile;
    bool is_of_edges, skips_estimates;
    ARRAY(CallStep) steps; /* of all locations that have been met, innermost first */
    IdArray first_step;    /* for each location, + 1 */
    ARRAY(CallStep) path;  /* innermost first */
    IdArray levels;        /* for each name, while a stack is walked */
    Buffer text;
} Building;

void call_graph_release(CallGraph *graph)
{
    interner_release(&graph->strings);
    interner_release(&graph->function_keys);
    interner_release(&graph->places);
    array_release(&graph->functions);
    array_release(&graph->sums);
}

static void building_release(Building *building)
{
    array_release(&building->steps);
    array_release(&building->first_step);
    array_release(&building->path);
    array_release(&building->levels);
    buffer_release(&building->text);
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

static int meet_location(Building *building, uint32_t id)
{
    const Profile *profile = building->profile;
    const ProfileLocation *location = profile_location(profile, id);
    const ProfileFile *file = profile_file(profile, location->file);
    Interner *strings = &building->graph->strings;
    building->first_step.items[id] = (uint32_t)building->steps.count + 1;
    for (uint32_t i = 0; i < location->line_count; i++) {
        profile_frame_text(profile, location, i, false, &building->text);
        CallStep step = {.line = location->lines[i].line,
                         .level = building->is_of_edges ? cut_level(&building->text) : 0};
        uint32_t source = profile_function(profile, location->lines[i].function)->source;
        if (building->text.failed || interner_add_string(strings, buffer_text(&building->text), &step.name) < 0 ||
            interner_add_string(strings, profile_string(profile, file->kind == FILE_MARKER ? 0 : file->path),
                                &step.object) < 0 ||
            interner_add_string(strings, profile_string(profile, source), &step.source) < 0 ||
            ARRAY_PUSH(&building->steps, step) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int add_groups(Building *building, Labels labels)
{
    const StringArray *names = &building->profile->group_by;
    for (size_t i = names->count; i-- > 0;) {
        const char *value = labels_get(labels, names->items[i]);
        CallStep step = {0};
        buffer_clear(&building->text);
        buffer_printf(&building->text, *value ? "%s" : "[no %s]", *value ? value : names->items[i]);
        if (interner_add_string(&building->graph->strings, buffer_text(&building->text), &step.name) < 0 ||
            ARRAY_PUSH(&building->path, step) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* 1 for a stack that is to be passed over. */
static int read_path(Building *building, const TallyItem *sample)
{
    const Profile *profile = building->profile;
    building->path.count = 0;
    for (uint32_t node = sample->stack; node; node = profile_node(profile, node)->parent) {
        uint32_t id = profile_node(profile, node)->step;
        if (building->skips_estimates && profile_is_marker(profile, id, MARKER_ESTIMATED))
            return 1;
        if (!building->first_step.items[id] && meet_location(building, id) < 0)
            return -ENOMEM;
        for (uint32_t i = 0; i < profile_location(profile, id)->line_count; i++)
            if (ARRAY_PUSH(&building->path, building->steps.items[building->first_step.items[id] - 1 + i]) < 0)
                return -ENOMEM;
    }
    return building->is_of_edges ? 0 : add_groups(building, profile_labels(profile, sample->labels));
}

static int find_function(Building *building, const CallStep *step, uint32_t *ret)
{
    CallGraph *graph = building->graph;
    uint32_t key[] = {step->name, step->level ?: ++building->levels.items[step->name], step->object};
    int r = interner_add(&graph->function_keys, key, sizeof key, ret);
    return r > 0 ? ARRAY_PUSH(&graph->functions, (GraphFunction){key[0], key[1], key[2], step->source, false}) : r;
}

static int add_cost(CallGraph *graph, GraphPlace place, const TallyItem *sample, size_t kind)
{
    uint32_t id;
    if (interner_add(&graph->places, &place, sizeof place, &id) < 0 ||
        ARRAY_EXTEND(&graph->sums, graph->places.count * (graph->kind_count + 1)) < 0)
        return -ENOMEM;
    graph_sums(graph, id)[0] += kind ? 0 : sample->samples;
    graph_sums(graph, id)[1 + kind] += sample->value;
    if (place.callee && place.function != GRAPH_ROOT)
        graph->functions.items[place.callee - 1].is_called = true;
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
static int add_path(Building *building, const TallyItem *sample)
{
    CallGraph *graph = building->graph;
    size_t kind = kind_of(building->profile, sample);
    GraphPlace place = {.function = GRAPH_ROOT};
    int r = ARRAY_EXTEND(&building->levels, graph->strings.count);
    for (size_t i = building->path.count; r == 0 && i-- > 0;) {
        const CallStep *step = &building->path.items[i];
        uint32_t function;
        if ((r = find_function(building, step, &function)) < 0)
            return r;
        place.callee = function + 1;
        if (!building->is_of_edges || place.function != GRAPH_ROOT)
            r = add_cost(graph, place, sample, kind);
        place = (GraphPlace){function, step->source, step->line, 0};
    }
    if (r < 0)
        return r;
    ARRAY_EACH(step, &building->path)
        building->levels.items[step->name] = 0;
    return building->path.count && (!building->is_of_edges || building->path.count == 1)
               ? add_cost(graph, place, sample, kind)
               : 0;
}

static int add_profile(Building start)
{
    SCOPED(building_release) Building building = start;
    int r = ARRAY_EXTEND(&building.first_step, building.profile->locations.count);
    ARRAY_EACH(sample, &building.profile->samples)
        if (r >= 0 && (r = read_path(&building, sample)) == 0)
            r = add_path(&building, sample);
    return MINIMUM(r, 0);
}

int call_graph_build(const Profile *profile, const Profile *edges, CallGraph *graph)
{
    *graph =
        (CallGraph){profile->kind_count, .function_keys = INTERNER_OF(uint32_t[3]), .places = INTERNER_OF(GraphPlace)};
    if (interner_add_string(&graph->strings, "", &(uint32_t){0}) < 0)
        return -ENOMEM;
    return add_profile((Building){graph, profile, .skips_estimates = edges})
               ?: edges ? add_profile((Building){graph, edges, .is_of_edges = true})
                        : 0;
}
