#include "export/series.h"

#include <inttypes.h>

#include "base/proto.h"
#include "export/escape.h"
#include "export/json.h"
#include "export/label_list.h"
#include "profd.pb-c.h"

static void write_times(const char *key, const int64_t *times_ns, size_t count, FILE *out)
{
    fprintf(out, ",\n  \"%s\": [", key);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s%" PRId64, i ? "," : "", times_ns[i]);
    putc(']', out);
}

int export_series_json(const SeriesSet *set, FILE *out)
{
    fprintf(out, "{\n  \"step_ns\": %" PRId64, set->step_ns);
    write_times("ends_ns", set->ends_ns.items, set->ends_ns.count, out);
    write_times("collected_ns", set->collected_ns.items, set->ends_ns.count, out);
    json_write_missing(out, &set->quality);
    fputs(",\n  \"lines\": [", out);
    ARRAY_EACH(line, &set->lines) {
        Counter counter = series_set_counter(set, line);
        fputs(line == set->lines.items ? "\n    {\"name\": " : ",\n    {\"name\": ", out);
        write_json_string(out, counter.name);
        fputs(", \"unit\": ", out);
        write_json_string(out, counter.unit);
        fputs(", \"labels\": ", out);
        json_write_labels(out, counter.labels);
        fputs(", \"values\": [", out);
        for (size_t i = 0; i < set->ends_ns.count; i++)
            if (__builtin_isfinite(line->values[i]))
                fprintf(out, "%s%.16g", i ? "," : "", line->values[i]);
            else
                fputs(i ? ",null" : "null", out);
        fputs("]}", out);
    }
    fputs("]\n}\n", out);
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
