#include "source/uprobes/plan.h"

typedef struct Found {
    Site site;
    const ProbeSpec *probe_spec;
    const char *text;
} Found;

typedef ARRAY(Found) FoundSites;

void plan_release(Plan *plan)
{
    array_release(&plan->placements);
    array_release(&plan->actions);
    interner_release(&plan->subjects);
}

Labels plan_subject(const Plan *plan, uint32_t subject)
{
    return (Labels){interner_key(&plan->subjects, subject), interner_key_size(&plan->subjects, subject)};
}

static bool suits(SiteKind kind, ProbeSpecKind probe_spec)
{
    bool is_mark = kind == SITE_MARK_BEGIN || kind == SITE_MARK_END;
    if (is_mark || probe_spec == PROBE_SPEC_MARKS)
        return is_mark && probe_spec == PROBE_SPEC_MARKS;
    return kind == SITE_ENTRY || kind == SITE_REFUSAL || (kind == SITE_AGAIN && probe_spec == PROBE_SPEC_TIMED) ||
           (kind == SITE_EXIT && (probe_spec == PROBE_SPEC_TIMED || probe_spec == PROBE_SPEC_RETURNS));
}

static int read_answer(Cursor answer, uint64_t size, const ProbeSpecs *probe_specs, FoundSites *findings)
{
    while (cursor_has_more(&answer)) {
        Site site;
        Cursor fixed = cursor_take(&answer, sizeof site);
        if (answer.failed)
            return -EBADMSG;
        memcpy(&site, fixed.at, sizeof site);
        Cursor text = cursor_take(&answer, site.text_bytes);
        if (answer.failed || (site.text_bytes && text.end[-1]) || site.probe_spec >= probe_specs->count ||
            site.offset >= size || site.flags >= HIT_IS_NESTED ||
            !suits(site.kind, probe_specs->items[site.probe_spec].kind))
            return -EBADMSG;
        Found found = {site, &probe_specs->items[site.probe_spec], site.text_bytes ? (const char *)text.at : ""};
        if (ARRAY_PUSH(findings, found) < 0)
            return -ENOMEM;
    }
    return 0;
}

static int in_order(const void *left, const void *right)
{
    const Site *a = left, *b = right;
    if (a->offset != b->offset)
        return COMPARE(a->offset, b->offset);
    if (a->kind != b->kind)
        return COMPARE(a->kind, b->kind);
    return COMPARE(a->probe_spec, b->probe_spec);
}

/* A mark has no file, since it may begin in one and end in another. */
static int find_subject(Plan *plan, const ProbedFile *file, const Found *found, uint32_t *ret)
{
    bool is_mark = found->probe_spec->kind == PROBE_SPEC_MARKS;
    SCOPED(buffer_release) Buffer labels = {0};
    labels_add(&labels, LABEL_SPAN_NAME, is_mark ? *found->text ? found->text : "unnamed" : found->probe_spec->name);
    labels_add(&labels, LABEL_SPAN_KIND, is_mark ? SPAN_KIND_MARK : SPAN_KIND_FUNCTION);
    labels_add(&labels, LABEL_SPAN_FILE, is_mark ? "" : file->path);
    if (labels.failed || interner_add(&plan->subjects, labels.bytes, labels.size, ret) < 0)
        return -ENOMEM;
    return *ret < UPROBES_MAX_SUBJECTS ? 0 : -E2BIG;
}

static int make_action(Plan *plan, const ProbedFile *file, const Found *found, ProbeAction *ret)
{
    const Site *site = &found->site;
    ProbeAction action = found->probe_spec->entry;
    action.flags = site->flags;
    action.condition = site->condition;
    if (site->kind == SITE_MARK_BEGIN)
        action.kind = HIT_MARK_BEGIN;
    else if (site->kind == SITE_MARK_END)
        action.kind = HIT_MARK_END;
    else if (site->kind == SITE_AGAIN)
        action.kind = HIT_AGAIN;
    else if (site->kind != SITE_ENTRY)
        action.kind = found->probe_spec->kind == PROBE_SPEC_TIMED ? HIT_RETURN : HIT_ALLOCATED;
    uint32_t subject = action.subject;
    bool is_named =
        hit_family(action.kind) == FAMILY_SPANS && !(action.kind == HIT_MARK_END && action.flags & SITE_IS_SCOPED);
    int r = is_named ? find_subject(plan, file, found, &subject) : 0;
    action.subject = (uint16_t)subject;
    *ret = action;
    return r;
}

/* A function may have several names, and an allocator's functions share their returns. */
static bool repeats(const ProbeAction *a, const ProbeAction *b)
{
    return a->kind == b->kind && (a->subject == b->subject || hit_family(a->kind) == FAMILY_HEAP);
}

static int add_action(Plan *plan, uint32_t file, uint32_t offset, ProbeAction action)
{
    Placements *placements = &plan->placements;
    const Placement *last = placements->count ? &placements->items[placements->count - 1] : NULL;
    uint32_t count = (uint32_t)plan->actions.count;
    bool is_new = !last || last->file != file || last->offset != offset;
    uint32_t first = is_new ? count : last->first_action;
    for (uint32_t i = first; i < count; i++)
        if (repeats(&plan->actions.items[i], &action))
            return 0;
    if (count == UPROBES_MAX_ACTIONS || count - first == UPROBES_MAX_ACTIONS_AT_SITE)
        return -E2BIG;
    if (!is_new)
        plan->actions.items[count - 1].is_last = false;
    action.is_last = true;
    plan->has_family[hit_family(action.kind)] = true;
    if (ARRAY_PUSH(&plan->actions, action) < 0)
        return -ENOMEM;
    return is_new ? ARRAY_PUSH(placements, (Placement){file, offset, first}) : 0;
}

int plan_add(Plan *plan, const ProbedFile *file, uint32_t index, uint64_t size, const ProbeSpecs *probe_specs,
             Cursor answer, Error *error)
{
    SCOPED(array_release) FoundSites findings = {0};
    int r = read_answer(answer, size, probe_specs, &findings);
    ARRAY_SORT(&findings, in_order);
    bool is_allocator = false;
    ARRAY_EACH(found, &findings)
        is_allocator |= probe_spec_is_malloc(found->probe_spec);

    size_t kept = 0;
    ARRAY_EACH(found, &findings) {
        if (r < 0 || (hit_family(found->probe_spec->entry.kind) == FAMILY_HEAP && !is_allocator))
            continue;
        if (found->site.kind == SITE_REFUSAL)
            return error_set(error, -ENOEXEC, "cannot probe %.200s in %.200s: it %s", found->probe_spec->name,
                             file->path, found->text);
        findings.items[kept++] = *found;
    }
    ProbeAction action;
    for (const Found *found = findings.items; kept-- && r == 0; found++) {
        r = make_action(plan, file, found, &action);
        if (r == 0)
            r = add_action(plan, index, found->site.offset, action);
    }
    if (r == -E2BIG)
        return error_set(error, r, "%.200s needs too many probes; a recording has at most %d, for %d names", file->path,
                         UPROBES_MAX_ACTIONS, UPROBES_MAX_SUBJECTS);
    if (r == -EBADMSG)
        return error_set(error, r, "cannot probe %.200s: the worker's output is unusable", file->path);
    return r < 0 ? error_memory(error) : 0;
}
