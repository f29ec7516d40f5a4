/* The querier's calls that say what there is. All but one go by the daemon's list of series. */
#include <jansson.h>

#include "base/clock.h"
#include "base/interner.h"
#include "base/proto.h"
#include "export/label_list.h"
#include "gateway/dialect.h"
#include "gateway/querier.h"
#include "model/profile_types.h"

DEFINE_AUTO(json_t, json_decref);

/* Finds the distinct label sets, with Pyroscope's own labels among them. */
typedef struct SeriesListing {
    char *const *matchers, *const *names; /* without any names, it keeps all labels */
    size_t matcher_count, name_count;
    int64_t start_ms, end_ms;
    Dialect dialect;
    Interner label_sets;
} SeriesListing;

static void listing_release(SeriesListing *listing)
{
    dialect_release(&listing->dialect);
    interner_release(&listing->label_sets);
}

static int ask_list(Profd__List *list, Deadline deadline, json_t **ret, Error *error)
{
    SCOPED(answer_release) Answer answer = {0};
    list->format = "json";
    int r = ask(&list->base, deadline, &answer, error);
    if (r < 0)
        return r;
    return (*ret = json_loadb(buffer_text(&answer.data), answer.data.size, 0, NULL)) ? 0 : error_memory(error);
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key)) ?: "";
}

static bool is_wanted(const SeriesListing *listing, const char *name)
{
    for (size_t i = 0; i < listing->name_count; i++)
        if (string_equal(listing->names[i], name))
            return true;
    return !listing->name_count;
}

static int add_series(SeriesListing *listing, const char *type, const char *state, json_t *row, Error *error)
{
    SCOPED(buffer_release) Buffer all = {0}, kept = {0};
    TypeId id = type_id_of(type, text_at(row, "unit"));
    int r = dialect_allows(&listing->dialect, &id, error);
    if (r <= 0)
        return r;
    json_t *labels = json_object_get(row, "labels"), *value;
    const char *key;
    type_id_add_labels(&id, &all);
    labels_add(&all, "__service_name__", text_at(labels, LABEL_SERVICE));
    labels_add(&all, LABEL_STATE, *text_at(labels, LABEL_STATE) ? "" : state);
    json_object_foreach(labels, key, value)
    {
        labels_add(&all, key, json_string_value(value) ?: "");
    }
    LABELS_EACH(name, labels_in(&all))
        labels_add(&kept, name, is_wanted(listing, name) ? label_value(name) : "");
    return all.failed || kept.failed ||
                   interner_add(&listing->label_sets, buffer_text(&kept), kept.size, &(uint32_t){0}) < 0
               ? error_memory(error)
               : 0;
}

static int add_rows(SeriesListing *listing, json_t *rows, Error *error)
{
    bool has_wall = false;
    int r = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        has_wall |= string_equal(text_at(json_array_get(rows, i), "type"), profile_type_offcpu.name);
    for (size_t i = 0; i < json_array_size(rows) && r == 0; i++) {
        json_t *row = json_array_get(rows, i);
        const char *type = text_at(row, "type");
        r = track_type_command(type) ? 0 : add_series(listing, type, "", row, error);
        for (size_t part = 0; part < WALL_PART_COUNT && has_wall && r == 0; part++)
            if (string_equal(type, wall_parts[part].type->name))
                r = add_series(listing, TYPE_WALL, wall_parts[part].state, row, error);
    }
    return r;
}

/* Recordings count only where they are asked about. Old clients send no range, and mean the last hour. */
static int run_listing(SeriesListing *listing, Deadline deadline, Error *error)
{
    SCOPED(buffer_release) Buffer selector = {0};
    SCOPED(array_release) ARRAY(char *) by = {0};
    Profd__Selection selection = PROFD__SELECTION__INIT;
    selection.since_ns = clock_wall_ns() - NS_PER_HOUR;
    int r = listing->start_ms || listing->end_ms
                ? dialect_range(listing->start_ms, listing->end_ms, &selection.since_ns, &selection.until_ns, error)
                : 0;
    for (size_t i = 0; i < listing->matcher_count && r == 0; i++)
        r = dialect_add(&listing->dialect, listing->matchers[i], error);
    if (r < 0)
        return r;
    bool has_recordings =
        listing->dialect.mentions_recordings || (listing->name_count && is_wanted(listing, LABEL_RECORDING));
    buffer_printf(&selector, "{%s%s}", buffer_text(&listing->dialect.matchers),
                  has_recordings ? "" : LABEL_RECORDING "=\"\"");
    for (size_t i = 0; i < listing->name_count; i++)
        r |= ARRAY_PUSH(&by, string_equal(listing->names[i], "__service_name__") ? LABEL_SERVICE : listing->names[i]);
    if (r < 0 || selector.failed)
        return error_memory(error);

    AUTO(json_decref) json_t *rows = NULL;
    Profd__List list = PROFD__LIST__INIT;
    selection.selector = (char *)selector.bytes;
    list.selection = &selection;
    list.what = "series";
    list.n_by = by.count;
    list.by = by.items;
    r = ask_list(&list, deadline, &rows, error);
    if (r < 0)
        return r;
    return add_rows(listing, rows, error);
}

static Labels set_at(const SeriesListing *listing, uint32_t id)
{
    return (Labels){interner_key(&listing->label_sets, id), interner_key_size(&listing->label_sets, id)};
}

int querier_profile_types(const void *message, Deadline deadline, Buffer *out, Error *error)
{
    const Pyroscope__ProfileTypesRequest *request = message;
    char *names[] = {"__profile_type__", "__name__", "__type__", "__unit__", "__period_type__", "__period_unit__"};
    SCOPED(listing_release)
    SeriesListing listing = {
        .names = names, .name_count = COUNT_OF(names), .start_ms = request->start, .end_ms = request->end};
    int r = run_listing(&listing, deadline, error);
    for (uint32_t id = 0; id < listing.label_sets.count; id++) {
        Pyroscope__ProfileType type = PYROSCOPE__PROFILE_TYPE__INIT;
        type.id = (char *)labels_get(set_at(&listing, id), names[0]);
        type.name = (char *)labels_get(set_at(&listing, id), names[1]);
        type.sample_type = (char *)labels_get(set_at(&listing, id), names[2]);
        type.sample_unit = (char *)labels_get(set_at(&listing, id), names[3]);
        type.period_type = (char *)labels_get(set_at(&listing, id), names[4]);
        type.period_unit = (char *)labels_get(set_at(&listing, id), names[5]);
        PROTO_APPEND_ONE(out, Pyroscope__ProfileTypesResponse, PYROSCOPE__PROFILE_TYPES_RESPONSE__INIT, profile_types,
                         &type);
    }
    return r;
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static int list_names(SeriesListing *listing, bool of_values, Deadline deadline, Buffer *out, Error *error)
{
    SCOPED(array_release) ARRAY(const char *) texts = {0};
    int r = run_listing(listing, deadline, error);
    if (r < 0)
        return r;
    for (uint32_t id = 0; id < listing->label_sets.count; id++)
        LABELS_EACH(name, set_at(listing, id))
            if (ARRAY_PUSH(&texts, of_values ? label_value(name) : name) < 0)
                return error_memory(error);
    ARRAY_SORT(&texts, by_text);
    ARRAY_EACH(text, &texts)
        if (text == texts.items || !string_equal(*text, text[-1]))
            PROTO_APPEND_ONE(out, Pyroscope__Names, PYROSCOPE__NAMES__INIT, names, (char *)*text);
    return r;
}

int querier_label_names(const void *message, Deadline deadline, Buffer *out, Error *error)
{
    const Pyroscope__LabelNamesRequest *request = message;
    SCOPED(listing_release)
    SeriesListing listing = {request->matchers, NULL, request->n_matchers, 0, request->start, .end_ms = request->end};
    return list_names(&listing, false, deadline, out, error);
}

int querier_label_values(const void *message, Deadline deadline, Buffer *out, Error *error)
{
    const Pyroscope__LabelValuesRequest *request = message;
    if (!*request->name)
        return error_set(error, -EINVAL, "LabelValues needs the name of a label");
    SCOPED(listing_release)
    SeriesListing listing = {request->matchers, &request->name,        request->n_matchers, 1,
                             request->start,    .end_ms = request->end};
    return list_names(&listing, true, deadline, out, error);
}

int querier_series(const void *message, Deadline deadline, Buffer *out, Error *error)
{
    const Pyroscope__SeriesRequest *request = message;
    SCOPED(listing_release)
    SeriesListing listing = {request->matchers,      request->label_names, request->n_matchers,
                             request->n_label_names, request->start,       .end_ms = request->end};
    int r = run_listing(&listing, deadline, error);
    for (uint32_t id = 0; id < listing.label_sets.count; id++) {
        LABEL_LIST(Pyroscope__LabelPair) pairs = {.count = 0};
        LABELS_EACH(name, set_at(&listing, id))
            LABEL_LIST_ADD(&pairs, pyroscope__label_pair__init, name, label_value(name));
        Pyroscope__Labels labels = PYROSCOPE__LABELS__INIT;
        labels.n_labels = pairs.count;
        labels.labels = pairs.pointers;
        PROTO_APPEND_ONE(out, Pyroscope__SeriesResponse, PYROSCOPE__SERIES_RESPONSE__INIT, labels_set, &labels);
    }
    return r;
}

int querier_stats(UNUSED const void *message, Deadline deadline, Buffer *out, Error *error)
{
    AUTO(json_decref) json_t *rows = NULL;
    Profd__List list = PROFD__LIST__INIT;
    list.what = "range";
    int r = ask_list(&list, deadline, &rows, error);
    Pyroscope__StatsResponse stats = PYROSCOPE__STATS_RESPONSE__INIT;
    stats.data_ingested = json_array_size(rows) > 0;
    stats.oldest_profile_time = json_integer_value(json_object_get(json_array_get(rows, 0), "start_ns")) / NS_PER_MS;
    stats.newest_profile_time = json_integer_value(json_object_get(json_array_get(rows, 0), "end_ns")) / NS_PER_MS;
    proto_append(out, &stats.base);
    return r;
}
