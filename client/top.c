/* profctl top: the same query again and again, in the format `processes`. */
#include <poll.h>
#include <time.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/when.h"
#include "client/commands.h"
#include "client/screen.h"

#define DEFAULT_SINCE "10s"
#define DEFAULT_INTERVAL_NS (2 * NS_PER_S)

/* Above the rows: two of figures, an empty one and the heading. Below: the rest, a note, and how to leave. */
#define OTHER_LINES 7

typedef struct Top {
    const Arguments *arguments;
    QueryRequest asked;
    Screen screen;
    Buffer page;
    int64_t interval_ns;
    uint64_t count;
    bool is_text;
    bool has_limit; /* of the user's, and not the screen's */
} Top;

static void top_release(Top *top)
{
    screen_close(&top->screen);
    query_request_release(&top->asked);
    buffer_release(&top->page);
}

static int read_arguments(Top *top, Error *error)
{
    static char *labels[] = {"pid", "user", "comm"};
    const Arguments *arguments = top->arguments;
    int r = query_request_read(arguments, &top->asked, error);
    if (r < 0)
        return r;
    if (arguments->interval &&
        (duration_parse(arguments->interval, &top->interval_ns) < 0 || top->interval_ns < 100 * NS_PER_MS))
        return error_set(error, -EINVAL,
                         "--interval: '%.80s' is no interval; give 100ms or more, with its unit, such as 2s",
                         arguments->interval);
    if (arguments->count && text_parse_number(arguments->count, 1, UINT64_MAX, &top->count) < 0)
        return error_set(error, -EINVAL, "--count: '%.80s' is no number of tables; give a whole number from 1",
                         arguments->count);
    const char *format = arguments->format ?: "text";
    if (!string_equal(format, "text") && !string_equal(format, "csv") && !string_equal(format, "json"))
        return error_set(error, -EINVAL, "there is no format '%.80s' for top; choose one of text, csv, json", format);
    top->is_text = string_equal(format, "text");
    top->asked.query.format = top->is_text ? "processes" : arguments->format;
    if (!top->asked.query.n_by) {
        top->asked.query.by = labels;
        top->asked.query.n_by = COUNT_OF(labels);
    }
    return 0;
}

static bool is_readable(int fd)
{
    return poll(&(struct pollfd){fd, POLLIN, 0}, 1, 0) != 0;
}

/* Returns 1, or 0 if the user has left meanwhile. On a screen, the notes are part of the page. */
static int fetch_page(Top *top, Error *error)
{
    const Arguments *arguments = top->arguments;
    Profd__Selection *selection = &top->asked.chosen.selection;
    SCOPED(link_close) Link link = LINK_CLOSED;
    if (top->screen.is_open && !top->has_limit)
        top->asked.query.limit = MAXIMUM(screen_rows(), OTHER_LINES + 1) - OTHER_LINES;
    int r = when_parse_range(arguments->since ?: DEFAULT_SINCE, NULL, clock_wall_ns(), &selection->since_ns,
                             &selection->until_ns, error);
    if (r < 0)
        return r;
    r = link_open(arguments->socket, arguments->db, &link, error);
    if (r < 0)
        return r;
    r = link_send(&link, &top->asked.request, NULL, error);
    if (r < 0)
        return r;

    buffer_clear(&top->page);
    for (;;) {
        while (top->screen.is_open && !is_readable(link.fd))
            if (!screen_wait(&top->screen, link.fd, NS_PER_MINUTE))
                return 0;
        AUTO(response_free) Profd__Response *response = NULL;
        r = link_receive(&link, &response, error);
        if (r < 0)
            return r;
        if (response->part_case == PROFD__RESPONSE__PART_DATA)
            buffer_append(&top->page, response->data.data, response->data.len);
        if (response->part_case != PROFD__RESPONSE__PART_DONE)
            continue;
        for (size_t i = 0; i < response->done->n_notes; i++)
            if (top->screen.is_open)
                buffer_printf(&top->page, "%s\n", response->done->notes[i]);
            else
                log_info("%s", response->done->notes[i]);
        return top->page.failed ? error_memory(error) : 1;
    }
}

static int print_tables(Top *top, Error *error)
{
    for (uint64_t shown = 0; shown < (top->count ?: 1); shown++) {
        if (shown)
            nanosleep(&(struct timespec){top->interval_ns / NS_PER_S, top->interval_ns % NS_PER_S}, NULL);
        int r = fetch_page(top, error);
        if (r < 0)
            return r;
        if (printf("%s%s", shown ? "\n" : "", buffer_text(&top->page)) < 0 || fflush(stdout) != 0)
            return error_set(error, -EIO, "cannot write to standard output: %s", strerror(errno));
    }
    return 0;
}

static int show_live(Top *top, Error *error)
{
    int r = screen_open(&top->screen);
    if (r < 0)
        return error_set(error, r, "cannot use the terminal: %m; try --count 1");
    while ((r = fetch_page(top, error)) > 0) {
        buffer_printf(&top->page, "q quits\n");
        screen_draw(buffer_text(&top->page));
        if (!screen_wait(&top->screen, -1, top->interval_ns))
            return 0;
    }
    return r;
}

int command_top(const Arguments *arguments, Error *error)
{
    SCOPED(top_release) Top top = {.arguments = arguments, .interval_ns = DEFAULT_INTERVAL_NS};
    int r = read_arguments(&top, error);
    if (r < 0)
        return r;
    top.has_limit = top.asked.query.limit != 0;
    bool is_live =
        top.is_text && !top.count && isatty(STDOUT_FILENO) && !string_equal(getenv("TERM") ?: "dumb", "dumb");
    return is_live ? show_live(&top, error) : print_tables(&top, error);
}
