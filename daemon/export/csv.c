/* One row for each function in each group. */
#include <inttypes.h>

#include "export/diff_rows.h"
#include "export/escape.h"

static int write_csv(const Export *export)
{
    const Profile *profile = export->profile;
    const char *unit = profile_string(profile, profile->unit);
    int unit_length = (int)label_name_length(unit);
    FILE *out = export->out;
    ARRAY_EACH(name, &profile->group_by)
        fprintf(out, "%s,", *name);
    fprintf(out, "function,self_%.*s,total_%.*s,self_samples,total_samples\n", unit_length, unit, unit_length, unit);

    SCOPED(array_release) FunctionCosts costs = {0};
    ARRAY_EACH(group, &export->tree->groups) {
        if (export_list_functions(export, group->node, &costs) < 0)
            return -ENOMEM;
        costs.count = MINIMUM(costs.count, export->limit);
        ARRAY_EACH(cost, &costs) {
            ARRAY_EACH(name, &profile->group_by) {
                write_csv_field(out, labels_get(profile_labels(profile, group->labels), *name));
                putc(',', out);
            }
            write_csv_field(out, cost->name);
            fprintf(out, ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64 "\n", cost->self.value, cost->total.value,
                    cost->self.samples, cost->total.samples);
        }
    }
    return 0;
}

const Exporter exporter_csv = {.name = "csv", .write = write_csv, .write_diff = diff_write_csv};
