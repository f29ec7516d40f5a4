/* The web page: web/app.html, with its style and its scripts put in. It holds no data. */
#include "export/page.h"

#include "gateway/exchange.h"
#include "schema/embed.h"

EMBED(app_html, "daemon/gateway/web/app.html");
EMBED(app_css, "daemon/gateway/web/app.css");
EMBED(api_js, "daemon/gateway/web/api.js");
EMBED(health_js, "daemon/gateway/web/health.js");
EMBED(state_js, "daemon/gateway/web/state.js");
EMBED(selector_js, "daemon/gateway/web/selector.js");
EMBED(times_js, "daemon/gateway/web/times.js");
EMBED(table_js, "daemon/gateway/web/table.js");
EMBED(lanes_js, "daemon/gateway/web/lanes.js");
EMBED(chart_js, "daemon/gateway/web/chart.js");
EMBED(controls_js, "daemon/gateway/web/controls.js");
EMBED(overview_js, "daemon/gateway/web/overview.js");
EMBED(function_js, "daemon/gateway/web/function.js");
EMBED(profile_js, "daemon/gateway/web/profile.js");
EMBED(reports_js, "daemon/gateway/web/reports.js");
EMBED(app_js, "daemon/gateway/web/app.js");

/* In the order in which they use each other. */
static const char *const scripts[] = {api_js,   health_js,   state_js,    selector_js, times_js,   table_js,   lanes_js,
                                      chart_js, controls_js, overview_js, function_js, profile_js, reports_js, app_js};

int serve_page(Exchange *exchange, Error *error)
{
    AUTO(free) char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return error_memory(error);
    const char *rest = page_write_part(app_html, out);
    page_write_style(out);
    fputs(app_css, out);
    rest = page_write_part(rest, out);
    page_write_scripts(out);
    for (size_t i = 0; i < COUNT_OF(scripts); i++)
        fprintf(out, "%s\n", scripts[i]);
    page_write_part(rest, out);
    if (fclose(out) != 0)
        return error_memory(error);

    exchange->content_type = "text/html; charset=utf-8";
    buffer_append(&exchange->reply, text, size);
    exchange_add_header(exchange, "Referrer-Policy", "no-referrer");
    exchange_add_header(
        exchange, "Content-Security-Policy",
        "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; connect-src 'self'; "
        "img-src data:; form-action 'none'; base-uri 'none'; frame-ancestors 'none'");
    return 0;
}
