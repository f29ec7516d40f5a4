#include "query/profile/zoom.h"

typedef struct StackFrame {
    uint32_t location, line;
} StackFrame;

typedef struct Zooming {
    const Profile *profile;
    const Profd__Query *flags;
    StringArray path;         /* the values of the grouping labels, and then frames */
    ARRAY(StackFrame) frames; /* of one stack, innermost first */
    Buffer text;
} Zooming;

static void zooming_release(Zooming *zooming)
{
    strings_release(&zooming->path);
    array_release(&zooming->frames);
    buffer_release(&zooming->text);
}

static int split_path(Zooming *zooming)
{
    AUTO(free) char *copy = strdup(zooming->flags->zoom);
    for (char *rest = copy, *name; (name = strsep(&rest, "\n"));)
        if (strings_push(&zooming->path, name) < 0)
            return -ENOMEM;
    return copy ? 0 : -ENOMEM;
}

static bool labels_fit(Zooming *zooming, Labels labels)
{
    const StringArray *names = &zooming->profile->group_by;
    for (size_t i = 0; i < names->count && i < zooming->path.count; i++) {
        const char *value = labels_get(labels, names->items[i]);
        buffer_truncate(&zooming->text, 0);
        buffer_printf(&zooming->text, *value ? "%s" : "[no %s]", *value ? value : names->items[i]);
        if (!string_equal(buffer_text(&zooming->text), zooming->path.items[i]))
            return false;
    }
    return true;
}

/* 1, 0 or -ENOMEM. */
static int stack_fits(Zooming *zooming, uint32_t stack)
{
    const Profile *profile = zooming->profile;
    zooming->frames.count = 0;
    for (; stack; stack = profile_node(profile, stack)->parent) {
        uint32_t location = profile_node(profile, stack)->step;
        for (uint32_t line = 0; line < profile_location(profile, location)->line_count; line++)
            if (ARRAY_PUSH(&zooming->frames, (StackFrame){location, line}) < 0)
                return -ENOMEM;
    }

    size_t count = zooming->frames.count;
    for (size_t at = profile->group_by.count, depth = 0; at < zooming->path.count; at++, depth++) {
        if (depth == count)
            return false;
        StackFrame frame = zooming->frames.items[zooming->flags->zoom_from_leaves ? depth : count - 1 - depth];
        profile_frame_text(profile, profile_location(profile, frame.location), frame.line, zooming->flags->lines,
                           &zooming->text);
        if (!string_equal(buffer_text(&zooming->text), zooming->path.items[at]))
            return false;
    }
    return true;
}

int profile_keep_zoomed(Profile *profile, const Profd__Query *flags)
{
    if (!*flags->zoom)
        return 0;
    SCOPED(zooming_release) Zooming zooming = {profile, .flags = flags};
    if (split_path(&zooming) < 0)
        return -ENOMEM;
    size_t kept = 0;
    ARRAY_EACH(sample, &profile->samples) {
        int fits =
            labels_fit(&zooming, profile_labels(profile, sample->labels)) ? stack_fits(&zooming, sample->stack) : false;
        if (fits < 0 || zooming.text.failed)
            return -ENOMEM;
        if (fits)
            profile->samples.items[kept++] = *sample;
    }
    profile->samples.count = kept;
    profile->uses_all_stacks = false;
    return 0;
}
