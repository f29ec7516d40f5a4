/* One self-contained page with a flame graph: web/page.html, with the style, the script and the data put in. */
#include <inttypes.h>

#include "export/describe.h"
#include "export/escape.h"
#include "schema/embed.h"

EMBED(page_html, "daemon/export/web/page.html");
EMBED(page_css, "daemon/export/web/page.css");
EMBED(page_js, "daemon/export/web/page.js");
EMBED(flamegraph_js, "daemon/export/web/flamegraph.js");

/* Writes what flamegraph.js calls FlameData. */
static int write_data(const Export *export)
{
    const CallTree *tree = export->tree;
    const Profile *profile = export->profile;
    FILE *out = export->out;
    SCOPED(buffer_release) Buffer title = {0}, quality = {0};
    describe_profile(export, &title);
    quality_describe(&profile->quality, &quality);
    ARRAY_EACH(note, &profile->quality.notes)
        buffer_printf(&quality, "\n%s", *note);

    fputs("{\"title\":", out);
    write_json_string(out, buffer_text(&title));
    fputs(",\"quality\":", out);
    write_json_string(out, buffer_text(&quality));
    fputs(",\"unit\":", out);
    write_json_string(out, profile_string(profile, profile->unit));
    fprintf(out, ",\"labelDepth\":%zu,\"names\":[", profile->group_by.count);
    for (uint32_t id = 0; id < tree->names.count; id++) {
        fputs(id ? "," : "", out);
        write_json_string(out, interner_key(&tree->names, id));
    }
    fputs("],\"nodes\":[", out);
    uint32_t id = 0;
    do {
        const CallNode *node = &tree->nodes.items[id];
        fprintf(out, "%s%" PRIu32 ",%" PRIu32 ",%" PRIu64, id ? "," : "", node->depth, node->name, node->total.value);
    } while ((id = calltree_next(tree, 0, id)));
    fputs("]}", out);
    return title.failed || quality.failed ? -ENOMEM : 0;
}

static int write_html(const Export *export)
{
    const char *at = page_html, *rest;
    for (const char *mark; (mark = strstr(at, "/*{")); at = strstr(mark, "}*/") + 3) {
        fwrite(at, 1, (size_t)(mark - at), export->out);
        rest = mark + 3;
        if (string_after(rest, "style"))
            fputs(page_css, export->out);
        else if (string_after(rest, "script"))
            fprintf(export->out, "%s\n%s", flamegraph_js, page_js);
        else if (write_data(export) < 0)
            return -ENOMEM;
    }
    fputs(at, export->out);
    return 0;
}

const Exporter exporter_html = {.name = "html", .write = write_html};
