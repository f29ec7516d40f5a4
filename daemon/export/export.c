#include "export/export.h"

static const Exporter *const exporters[] = {&exporter_top, &exporter_tree, &exporter_folded, &exporter_pprof,
                                            &exporter_csv, &exporter_json, &exporter_html,   &exporter_processes};

int exporter_find(const char *name, const Exporter **ret, Error *error)
{
    for (size_t i = 0; i < COUNT_OF(exporters); i++)
        if (!*name || string_equal(exporters[i]->name, name)) {
            *ret = exporters[i];
            return 0;
        }
    error_format(error, 0, "there is no format '%.80s' for profiles; choose one of", name);
    for (size_t i = 0; i < COUNT_OF(exporters); i++)
        error_format(error, 0, "%s%s %s", error->message, i ? "," : "", exporters[i]->name);
    return -EINVAL;
}

int export_profile(const Exporter *exporter, const Profile *profile, ExportOptions options, FILE *out)
{
    SCOPED(calltree_release) CallTree tree = {0};
    options.limit = options.limit ?: exporter->default_limit ?: SIZE_MAX;
    size_t most_nodes = exporter->limits_tree ? options.limit : SIZE_MAX;
    if (!exporter->keeps_labels && calltree_build(profile, options.with_lines, most_nodes, &tree) < 0)
        return -ENOMEM;
    return exporter->write(&(Export){profile, exporter->keeps_labels ? NULL : &tree, options, out});
}
