#include "import/samples.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "base/clock.h"

#define MAX_NAME_BYTES 60
#define MAX_LABELS 64

/* Letters and digits stay, and each run of anything else between them becomes one _. */
static void make_word(Word text, const char *otherwise, char *word, size_t capacity)
{
    size_t length = 0;
    for (size_t i = 0; i < text.size && length + 2 < capacity; i++) {
        bool is_kept = isascii(text.at[i]) && isalnum(text.at[i]);
        if (length ? !is_kept && word[length - 1] != '_' : is_digit(text.at[i]))
            word[length++] = '_';
        if (is_kept)
            word[length++] = text.at[i];
    }
    word[length - (length && word[length - 1] == '_')] = '\0';
    if (!*word)
        snprintf(word, capacity, "%s", otherwise);
}

static ImportedType *find_type(const Import *import, const char *name)
{
    ARRAY_EACH(type, &import->types)
        if (string_equal((*type)->name, name))
            return *type;
    return NULL;
}

static ImportedType *add_type(Import *import, const ImportedType *wanted)
{
    AUTO(free) ImportedType *type = import->types.count < IMPORT_MAX_TYPES ? malloc(sizeof *type) : NULL;
    if (!type || ARRAY_PUSH(&import->types, type) < 0) {
        import->failure = import->types.count < IMPORT_MAX_TYPES ? -ENOMEM : -E2BIG;
        return NULL;
    }
    *type = *wanted;
    SourceSet source = profile_type_source(type->name) & ~sources_with(SOURCE_IS_STORED_APART);
    type->type =
        (ProfileType){type->name, type->unit, .source = source ? (SourceId)__builtin_ctz(source) : SOURCE_IMPORTED};
    return TAKE(type);
}

static bool is_taken(const Import *import, const ImportedType *type)
{
    const ImportedType *same = find_type(import, type->name);
    const ProfileType *known = same ? &same->type : profile_type_find(type->name);
    return (known && !string_equal(known->unit, type->unit)) || track_type_command(type->name) ||
           string_equal(type->name, TYPE_WALL) || string_equal(type->name, profile_type_event.name);
}

ImportedType *import_type(Import *import, Word name, Word unit)
{
    ImportedType type = {0};
    make_word(name, "samples", type.name, MAX_NAME_BYTES);
    make_word(word_is(unit, "nanoseconds") ? word_of("ns") : unit, "count", type.unit, sizeof type.unit);
    size_t length = strlen(type.name);
    for (int attempt = 1; is_taken(import, &type); attempt++)
        snprintf(type.name + length, sizeof type.name - length, attempt > 1 ? "_%.28s%d" : "_%.28s", type.unit,
                 attempt);
    return find_type(import, type.name) ?: add_type(import, &type);
}

uint64_t import_time_unit_ns(Word unit)
{
    static const struct {
        const char *name;
        int64_t ns;
    } units[] = {{"nanosecond", 1},          {"ns", 1},         {"microsecond", NS_PER_US}, {"us", NS_PER_US},
                 {"millisecond", NS_PER_MS}, {"ms", NS_PER_MS}, {"second", NS_PER_S},       {"s", NS_PER_S}};
    if (unit.size > strlen("ns"))
        word_cut_end(&unit, "s");
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (unit.size == strlen(units[i].name) && strncasecmp(unit.at, units[i].name, unit.size) == 0)
            return (uint64_t)units[i].ns;
    return 0;
}

ImportedType *import_edges_type(Import *import, const ImportedType *type)
{
    ImportedType edges = {0};
    snprintf(edges.name, sizeof edges.name, "%.93s" TYPE_EDGES_SUFFIX, type->name);
    memcpy(edges.unit, type->unit, sizeof edges.unit);
    return find_type(import, edges.name) ?: add_type(import, &edges);
}

static void add_label(Import *import, const char *name, Word value)
{
    buffer_clear(&import->key);
    lines_mend(value, &import->key);
    labels_add(&import->labels, name, buffer_text(&import->key));
    import->labels.failed |= import->key.failed;
}

void import_label_process(Import *import, uint64_t pid, Word name, Word thread)
{
    buffer_clear(&import->labels);
    import->pid = pid <= UINT32_MAX ? (uint32_t)pid : 0;
    add_label(import, LABEL_SERVICE, name);
    add_label(import, "comm", name);
    add_label(import, "thread", thread);
}

void import_label(Import *import, Word name, Word value)
{
    char word[MAX_NAME_BYTES];
    make_word(word_is(name, LABEL_RECORDING) ? word_of("imported_" LABEL_RECORDING) : name, "label", word, sizeof word);
    uint64_t pid;
    if (string_equal(word, LABEL_PID) && word_number(value, &pid) && pid && pid <= UINT32_MAX && !import->pid) {
        import->pid = (uint32_t)pid;
        return;
    }
    SCOPED(buffer_release) Buffer before = EXCHANGE(import->labels, (Buffer){0}), joined = {0};
    size_t count = 0;
    LABELS_EACH(known, labels_in(&before))
        if (string_equal(known, word))
            buffer_printf(&joined, "%s,", label_value(known));
        else
            labels_add(&import->labels, known, label_value(known)), count++;
    buffer_append(&joined, value.at, value.size);
    import->labels.failed |= before.failed || joined.failed;
    if (count < MAX_LABELS)
        add_label(import, word, word_in(&joined));
    else
        import_note(import, "samples keep only their first %d labels", MAX_LABELS);
}

static Sample sample_of(Import *import, const ProfileType *type, uint64_t value)
{
    Stack *stack = &import->stack;
    if (!stack->count)
        import_push(import, import_unnamed(import, FILE_USER, NO_WORD));
    if (stack->count > IMPORT_MAX_FRAMES) {
        stack->frames[IMPORT_MAX_FRAMES] = import_marker(import, MARKER_TRUNCATED);
        import_note(import, "stacks of more than %d frames keep the innermost, under " MARKER_TRUNCATED,
                    IMPORT_MAX_FRAMES);
    }
    if (!*labels_get(labels_in(&import->labels), LABEL_SERVICE)) {
        const char *name = labels_get(labels_in(&import->labels), "comm");
        add_label(import, LABEL_SERVICE, word_of(*name ? name : "unknown"));
    }
    import->failure = import->labels.failed ? -ENOMEM : import->failure;
    return (Sample){
        type, import->time_ns, .value = value, .process.pid = import->pid, labels_in(&import->labels), .stack = stack};
}

void import_count(Import *import, ImportedType *type, uint64_t value, uint64_t samples)
{
    if (!type || (!value && !samples))
        return;
    Sample sample = sample_of(import, &type->type, value);
    sample.repeats = (uint32_t)MINIMUM(samples - !!samples, INT32_MAX);
    import->sources |= SOURCE_BIT(SOURCE_IMPORTED) | profile_type_source(type->name);
    if (__builtin_add_overflow(type->total, value, &type->total) || type->total > INT64_MAX)
        import->failure = -EOVERFLOW;
    if (!import->failure)
        import_add(import, &sample);
}

void import_count_tick(Import *import, ImportedType *type, uint64_t value, uint32_t tid, uint32_t cpu)
{
    import_count(import, type, value, 1);
    Sample sample = sample_of(import, &profile_type_event, value);
    uint64_t duration_ns = MINIMUM(value, import->time_ns);
    import->sources |= SOURCE_BIT(SOURCE_EVENTS);
    if (!import->failure)
        import_add_event(import, &sample,
                         (ThreadEvent){(int64_t)(import->time_ns - duration_ns), (int64_t)duration_ns, THREAD_SAMPLED,
                                       tid, .cpu = cpu});
}
