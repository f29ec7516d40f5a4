#include "export/series.h"

#include "base/proto.h"
#include "export/json_members.h"
#include "export/label_list.h"
#include "profd.pb-c.h"

static void put_times(JsonWriter *json, const char *key, const int64_t *times_ns, size_t count)
{
    json_begin_array(json, key, &json_compact);
    for (size_t i = 0; i < count; i++)
        json_put_signed(json, NULL, times_ns[i]);
    json_end(json);
}

static void put_line(JsonWriter *json, const SeriesSet *set, const SeriesLine *line)
{
    Counter counter = series_set_counter(set, line);
    json_begin_object(json, NULL, &json_one_line);
    json_put_text(json, "name", counter.name);
    json_put_text(json, "unit", counter.unit);
    json_put_labels(json, "labels", counter.labels);
    json_begin_array(json, "values", &json_compact);
    for (size_t i = 0; i < set->ends_ns.count; i++)
        json_put_real(json, NULL, line->values[i], 16);
    json_end(json);
    json_end(json);
}

int export_series_json(const SeriesSet *set, FILE *out)
{
    static const JsonLayout layout_of_lines = {"\n    ", ",\n    ", "", ": "};
    JsonWriter json = {.out = out};
    json_begin_object(&json, NULL, &json_lines);
    json_put_signed(&json, "step_ns", set->step_ns);
    if (set->is_level)
        json_put_text(&json, "aggregation", "last");
    put_times(&json, "ends_ns", set->ends_ns.items, set->ends_ns.count);
    put_times(&json, "collected_ns", set->collected_ns.items, set->ends_ns.count);
    json_put_missing(&json, &set->quality);
    json_begin_array(&json, "lines", &layout_of_lines);
    ARRAY_EACH(line, &set->lines)
        put_line(&json, set, line);
    json_end(&json);
    json_finish(&json);
    return 0;
}

int export_series_proto(const SeriesSet *set, FILE *out)
{
    SCOPED(buffer_release) Buffer packed = {0};
    Profd__SeriesSet head = PROFD__SERIES_SET__INIT;
    head.n_ends_ns = head.n_collected_ns = set->ends_ns.count;
    head.ends_ns = set->ends_ns.items;
    head.collected_ns = set->collected_ns.items;
    proto_append(&packed, &head.base);
    ARRAY_EACH(known, &set->lines) {
        Counter counter = series_set_counter(set, known);
        LABEL_LIST(Profd__Label) labels = {.count = 0};
        LABELS_EACH(name, counter.labels)
            LABEL_LIST_ADD(&labels, profd__label__init, name, label_value(name));
        Profd__SeriesSet__Line line = PROFD__SERIES_SET__LINE__INIT;
        line.name = (char *)counter.name;
        line.unit = (char *)counter.unit;
        line.n_labels = labels.count;
        line.labels = labels.pointers;
        line.n_values = set->ends_ns.count;
        line.values = known->values;
        PROTO_APPEND_ONE(&packed, Profd__SeriesSet, PROFD__SERIES_SET__INIT, lines, &line);
    }
    fwrite(buffer_text(&packed), 1, packed.size, out);
    return packed.failed ? -ENOMEM : 0;
}
