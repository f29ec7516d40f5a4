/* speedscope's JSON: one sampled profile, with each distinct stack once, in the order of a flame graph. */
#include <inttypes.h>

#include "export/describe.h"
#include "export/escape.h"
#include "export/excerpt.h"

static int write_samples(const Export *export, Buffer *weights)
{
    const CallTree *tree = export->tree;
    SCOPED(array_release) IdArray path = {0};
    uint32_t id = 0;
    do {
        if (!tree->nodes.items[id].self.value)
            continue;
        if (calltree_path(tree, 0, id, &path) < 0)
            return -ENOMEM;
        fputs(weights->size ? ",\n[" : "\n[", export->out);
        ARRAY_EACH(node, &path)
            fprintf(export->out, "%s%" PRIu32, node == path.items ? "" : ",", tree->nodes.items[*node].name);
        putc(']', export->out);
        buffer_printf(weights, "%s%" PRIu64, weights->size ? "," : "", tree->nodes.items[id].self.value);
    } while ((id = calltree_next(tree, 0, id)));
    return weights->failed ? -ENOMEM : 0;
}

static int write_speedscope(const Export *export)
{
    FILE *out = export->out;
    const char *unit = unit_in_full(profile_string(export->profile, export->profile->unit));
    SCOPED(buffer_release) Buffer title = {0}, weights = {0};
    describe_profile(export, &title);
    fputs("{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\",\"exporter\":\"profd\",\"name\":", out);
    write_json_string(out, buffer_text(&title));
    fputs(",\"shared\":{\"frames\":[", out);
    for (uint32_t name = 0; name < export->tree->names.count; name++) {
        fputs(name ? ",\n{\"name\":" : "\n{\"name\":", out);
        write_json_string(out, interner_key(&export->tree->names, name));
        putc('}', out);
    }
    fputs("]},\"profiles\":[{\"type\":\"sampled\",\"name\":", out);
    write_json_string(out, buffer_text(&title));
    fprintf(out, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%" PRIu64 ",\"samples\":[",
            string_equal(unit, "nanoseconds") || string_equal(unit, "bytes") ? unit : "none",
            export->tree->nodes.items[0].total.value);
    int r = write_samples(export, &weights);
    fprintf(out, "],\n\"weights\":[%s]}]}\n", buffer_text(&weights));
    return title.failed ? -ENOMEM : r;
}

const Exporter exporter_speedscope = {.name = "speedscope", .can_invert = true, .write = write_speedscope};
