#include "export/page.h"

#include <string.h>

#include "schema/embed.h"

EMBED(page_css, "daemon/export/web/page.css");
EMBED(format_js, "daemon/export/web/format.js");
EMBED(flametree_js, "daemon/export/web/flametree.js");
EMBED(flamegraph_js, "daemon/export/web/flamegraph.js");
EMBED(flameview_js, "daemon/export/web/flameview.js");

const char *page_write_part(const char *page, FILE *out)
{
    const char *mark = strstr(page, "/*{");
    fwrite(page, 1, mark ? (size_t)(mark - page) : strlen(page), out);
    return mark ? strstr(mark, "}*/") + 3 : NULL;
}

void page_write_style(FILE *out)
{
    fputs(page_css, out);
}

void page_write_scripts(FILE *out)
{
    fprintf(out, "%s\n%s\n%s\n%s\n", format_js, flametree_js, flamegraph_js, flameview_js);
}
