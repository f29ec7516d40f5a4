#include "store/late_names.h"

/* A file with its symbols has a few places without a name too, such as stubs. */
#define UNNAMED_ONE_IN 10

void late_names_release(LateNames *late)
{
    array_release(&late->files);
}

int late_names_add_file(LateNames *late, uint32_t id, const ProfileFile *file, NamesLevel level)
{
    if (!late->supplements || !file->build_id || file->kind != FILE_USER)
        return 0;
    if (ARRAY_EXTEND(&late->files, (size_t)id + 1) < 0)
        return -ENOMEM;
    late->files.items[id] =
        (LateFile){supplements_find(late->supplements, profile_string(late->profile, file->build_id)),
                   .build_id = file->build_id, .has_lines = level >= NAMES_LINES};
    return 0;
}

bool late_names_has_any(const LateNames *late)
{
    ARRAY_EACH(file, &late->files)
        if (file->names)
            return true;
    return false;
}

/* Hand-written functions have no size, so the stored start of one may be all that finds it. */
static void look_up(const Names *names, const LocationHead *location, NamedPlace *ret)
{
    names_lookup(names, location->offset, ret);
    if (!ret->count && location->into_function)
        names_lookup(names, location->offset - location->into_function, ret);
}

/* A debug file may not tell where its code lay in the binary. Where functions are known to start, that is checked. */
void late_names_survey(LateNames *late, const LocationHead *location, uint32_t count)
{
    LateFile *file = late_names_file_of(late, location);
    if (!file)
        return;
    file->locations += count;
    file->unnamed += location->line_count ? 0 : count;
    if (!file->names || !location->into_function)
        return;
    NamedPlace place;
    look_up(file->names, location, &place);
    /* The binary itself names its PLT's entries. They are so small that they would often agree with other code. */
    bool agrees = place.count && place.function_start == location->offset - location->into_function &&
                  !string_ends_with(place.frames[0].function, "@plt");
    file->agreeing += agrees;
    file->disagreeing += place.count && !agrees;
}

static int want(Quality *quality, const char *build_id)
{
    ARRAY_EACH(known, &quality->unnamed_builds)
        if (string_equal(*known, build_id))
            return 0;
    return quality->unnamed_builds.count < QUALITY_MAX_BUILDS ? strings_push(&quality->unnamed_builds, build_id) : 0;
}

int late_names_decide(LateNames *late)
{
    int r = 0;
    ARRAY_EACH(file, &late->files) {
        const char *build_id = profile_string(late->profile, file->build_id);
        if (!file->names && file->unnamed && file->unnamed >= file->locations / UNNAMED_ONE_IN)
            r |= want(&late->profile->quality, build_id);
        if (file->disagreeing <= file->agreeing)
            continue;
        file->names = NULL;
        r |= quality_add_note(&late->profile->quality,
                              "the debug file of build %s does not fit its stored places, and is not used; add the "
                              "unstripped binary",
                              build_id);
    }
    return r;
}

int late_names_find(LateNames *late, const LocationHead *location, ProfileDetail detail, ProfileLocation *ret)
{
    if (!late_names_may_change(late, location))
        return false;
    NamedPlace place;
    look_up(late_names_file_of(late, location)->names, location, &place);
    bool has_lines = detail != DETAIL_FUNCTIONS;
    for (uint32_t i = 0; i < place.count; i++) {
        ret->lines[i].line = has_lines ? place.frames[i].line : 0;
        if (profile_add_function(late->profile, place.frames[i].function, has_lines ? place.frames[i].source : "",
                                 &ret->lines[i].function) < 0)
            return -ENOMEM;
    }
    ret->line_count = place.count;
    return place.count > 0;
}
