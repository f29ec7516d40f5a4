#include "model/profile/function_view.h"

typedef struct ViewFrame {
    uint32_t name, source, line;
} ViewFrame;

typedef struct Viewing {
    const Profile *profile;
    FunctionView *view;
    IdArray first_frames; /* for each location, and one more */
    ARRAY(ViewFrame) frames, path;
    Interner caller_keys, callee_keys, line_keys;
} Viewing;

static void viewing_release(Viewing *viewing)
{
    array_release(&viewing->first_frames);
    array_release(&viewing->frames);
    array_release(&viewing->path);
    interner_release(&viewing->caller_keys);
    interner_release(&viewing->callee_keys);
    interner_release(&viewing->line_keys);
}

void function_view_release(FunctionView *view)
{
    interner_release(&view->names);
    array_release(&view->callers);
    array_release(&view->callees);
    array_release(&view->lines);
}

static int name_frames(Viewing *viewing)
{
    const Profile *profile = viewing->profile;
    Interner *names = &viewing->view->names;
    SCOPED(buffer_release) Buffer text = {0};
    for (uint32_t id = 0; id < profile->locations.count; id++) {
        const ProfileLocation *location = profile_location(profile, id);
        if (ARRAY_PUSH(&viewing->first_frames, (uint32_t)viewing->frames.count) < 0)
            return -ENOMEM;
        for (uint32_t i = 0; i < location->line_count; i++) {
            ViewFrame frame = {.line = location->lines[i].line};
            const char *source =
                profile_string(profile, profile_function(profile, location->lines[i].function)->source);
            profile_frame_text(profile, location, i, false, &text);
            if (text.failed || interner_add_string(names, buffer_text(&text), &frame.name) < 0 ||
                interner_add_string(names, source, &frame.source) < 0 || ARRAY_PUSH(&viewing->frames, frame) < 0)
                return -ENOMEM;
        }
    }
    return ARRAY_PUSH(&viewing->first_frames, (uint32_t)viewing->frames.count);
}

/* Replaces the path with a stack's frames, innermost first. */
static int find_path(Viewing *viewing, uint32_t stack)
{
    viewing->path.count = 0;
    for (; stack; stack = profile_node(viewing->profile, stack)->parent) {
        const uint32_t *first = &viewing->first_frames.items[profile_node(viewing->profile, stack)->step];
        for (uint32_t i = first[0]; i < first[1]; i++)
            if (ARRAY_PUSH(&viewing->path, viewing->frames.items[i]) < 0)
                return -ENOMEM;
    }
    return 0;
}

/* In rising order of how well a name fits. */
typedef enum NameFit {
    FITS_NOT,
    FITS_IN_PART,
    FITS_UNQUALIFIED,
    FITS_WHOLE,
} NameFit;

static NameFit fit_of(const char *name, const char *text)
{
    if (string_equal(name, text))
        return FITS_WHOLE;
    if (string_ends_with(name, text) && strchr(".:", name[strlen(name) - strlen(text) - 1]))
        return FITS_UNQUALIFIED;
    return strstr(name, text) ? FITS_IN_PART : FITS_NOT;
}

static int choose_function(Viewing *viewing, const char *text)
{
    FunctionView *view = viewing->view;
    AUTO(free) uint64_t *weights = calloc(view->names.count + 1, sizeof *weights);
    if (!weights)
        return -ENOMEM;
    ARRAY_EACH(sample, &viewing->profile->samples) {
        if (find_path(viewing, sample->stack) < 0)
            return -ENOMEM;
        ARRAY_EACH(frame, &viewing->path)
            weights[frame->name] += MAXIMUM(sample->value, 1);
    }

    NameFit best = FITS_NOT;
    for (uint32_t id = 0; id < view->names.count; id++) {
        NameFit fit = weights[id] ? fit_of(interner_key(&view->names, id), text) : FITS_NOT;
        if (fit == FITS_NOT || fit < best)
            continue;
        view->namesakes = fit == best ? view->namesakes + 1 : 0;
        if (fit > best || weights[id] > weights[view->function.name])
            view->function.name = id;
        best = fit;
    }
    view->is_found = best != FITS_NOT;
    return 0;
}

static int add_to_row(Interner *keys, ViewRows *rows, ViewRow added)
{
    uint32_t key[] = {added.name, added.line}, id;
    if (interner_add(keys, key, sizeof key, &id) < 0 || ARRAY_EXTEND(rows, (size_t)id + 1) < 0)
        return -ENOMEM;
    cost_add(&added.self, rows->items[id].self);
    cost_add(&added.total, rows->items[id].total);
    rows->items[id] = added;
    return 0;
}

static int add_sample(Viewing *viewing, const TallyItem *sample)
{
    FunctionView *view = viewing->view;
    if (find_path(viewing, sample->stack) < 0)
        return -ENOMEM;
    const ViewFrame *path = viewing->path.items;
    size_t count = viewing->path.count, innermost = count, outermost = 0;
    for (size_t i = 0; i < count; i++)
        if (path[i].name == view->function.name) {
            innermost = MINIMUM(innermost, i);
            outermost = i;
        }
    if (innermost == count)
        return 0;

    Cost total = {sample->value, sample->samples}, self = innermost == 0 ? total : (Cost){0};
    cost_add(&view->function.total, total);
    cost_add(&view->function.self, self);
    if (outermost + 1 < count &&
        add_to_row(&viewing->caller_keys, &view->callers, (ViewRow){path[outermost + 1].name, .total = total}) < 0)
        return -ENOMEM;
    if (innermost > 0 &&
        add_to_row(&viewing->callee_keys, &view->callees, (ViewRow){path[innermost - 1].name, .total = total}) < 0)
        return -ENOMEM;
    if (!path[innermost].line)
        return 0;
    return add_to_row(&viewing->line_keys, &view->lines,
                      (ViewRow){path[innermost].source, path[innermost].line, self, total});
}

static int heaviest_first(const void *left, const void *right)
{
    const ViewRow *a = left, *b = right;
    return COMPARE(b->total.value, a->total.value) ?: COMPARE(a->name, b->name);
}

static int by_place(const void *left, const void *right)
{
    const ViewRow *a = left, *b = right;
    return COMPARE(a->name, b->name) ?: COMPARE(a->line, b->line);
}

int function_view_build(const Profile *profile, const char *text, FunctionView *view)
{
    SCOPED(viewing_release) Viewing viewing = {profile, .view = view};
    if (name_frames(&viewing) < 0 || choose_function(&viewing, text) < 0)
        return -ENOMEM;
    ARRAY_EACH(sample, &profile->samples)
        if (view->is_found && add_sample(&viewing, sample) < 0)
            return -ENOMEM;
    ARRAY_SORT(&view->callers, heaviest_first);
    ARRAY_SORT(&view->callees, heaviest_first);
    ARRAY_SORT(&view->lines, by_place);
    return 0;
}
