/* A flame graph as a picture, without any script, for documents and tickets. It looks as web/flamegraph.js draws it. */
#include "export/describe.h"
#include "export/escape.h"
#include "export/text_columns.h"
#include "model/profile/name_owners.h"

#define WIDTH 1200
#define MARGIN 10
#define ROW_HEIGHT 18
#define LETTER_WIDTH 7.25
#define NARROWEST 0.1

typedef struct FrameBox {
    uint32_t node;
    double x, width;
} FrameBox;

typedef ARRAY(FrameBox) Boxes;

/* A comparison's frames are as wide as both sides together, so that what is gone shows too. */
static double weight_of(const Export *export, uint32_t node)
{
    const Change *change = export->changes ? &export->changes[node] : NULL;
    return change ? change->rates[SIDE_BASE] + change->rates[SIDE_COMPARED]
                  : (double)export->tree->nodes.items[node].total.value;
}

static int lay_out(const Export *export, Boxes *boxes)
{
    const CallNode *nodes = export->tree->nodes.items;
    if (weight_of(export, 0) <= 0)
        return 0;
    double scale = (WIDTH - 2 * MARGIN) / weight_of(export, 0);
    if (ARRAY_PUSH(boxes, (FrameBox){0, MARGIN, WIDTH - 2 * MARGIN}) < 0)
        return -ENOMEM;
    for (size_t i = 0; i < boxes->count; i++) {
        double x = boxes->items[i].x;
        for (uint32_t child = nodes[boxes->items[i].node].first_child; child; child = nodes[child].next_sibling) {
            double width = weight_of(export, child) * scale;
            if (width >= NARROWEST && ARRAY_PUSH(boxes, (FrameBox){child, x, width}) < 0)
                return -ENOMEM;
            x += width;
        }
    }
    return 0;
}

/* Each owner has a range of hues, within which a name always has the same. */
static const struct {
    unsigned hue, hues, saturation;
} palettes[] = {
    [OWNED_BY_SCHEDULER] = {200, 20, 65}, [OWNED_BY_KERNEL] = {200, 20, 65},     [OWNED_BY_RUNTIME] = {255, 25, 45},
    [OWNED_BY_LIBRARY] = {140, 30, 38},   [OWNED_BY_APPLICATION] = {18, 26, 92}, [OWNED_BY_NO_ONE] = {215, 1, 10}};

static void write_colour(const Export *export, const uint8_t *owners, uint32_t node)
{
    const Change *change = export->changes ? &export->changes[node] : NULL;
    if (change && change_is_real(change)) {
        double strength = MINIMUM(4 * __builtin_fabs(change_size(change)) / weight_of(export, node), 1);
        fprintf(export->out, "hsl(%d,85%%,%.0f%%)", change_size(change) > 0 ? 4 : 214, 84 - 22 * strength);
        return;
    }
    if (change) {
        fputs("hsl(210,6%,78%)", export->out);
        return;
    }
    uint32_t hash = 0;
    for (const char *at = calltree_name(export->tree, node); *at; at++)
        hash = hash * 31 + (uint8_t)*at;
    uint8_t owner = owners[export->tree->nodes.items[node].name];
    fprintf(export->out, "hsl(%u,%u%%,%u%%)", palettes[owner].hue + hash % palettes[owner].hues,
            palettes[owner].saturation, 70 + (hash >> 8) % 9);
}

static void write_tip(const Export *export, uint32_t node)
{
    const Profile *profile = export->profile;
    const Change *change = export->changes ? &export->changes[node] : NULL;
    if (change)
        fprintf(export->out, " (from %s to %s, %s, %s)", describe_rate(profile, change->rates[SIDE_BASE], false).text,
                describe_rate(profile, change->rates[SIDE_COMPARED], false).text, describe_ratio(change).text,
                change_is_real(change) ? "a change" : "within noise");
    else
        fprintf(export->out, " (%s, %.1f%%)", describe_value(profile, export->tree->nodes.items[node].total.value).text,
                100 * weight_of(export, node) / weight_of(export, 0));
}

static void write_box(const Export *export, const uint8_t *owners, const FrameBox *box, size_t top)
{
    FILE *out = export->out;
    const char *name = calltree_name(export->tree, box->node);
    size_t y = top + (size_t) export->tree->nodes.items[box->node].depth * ROW_HEIGHT;
    fputs("<g><title>", out);
    write_xml_text(out, name, strlen(name));
    write_tip(export, box->node);
    fprintf(out, "</title><rect x=\"%.2f\" y=\"%zu\" width=\"%.2f\" height=\"%d\" fill=\"", box->x, y,
            box->width - (box->width > 2), ROW_HEIGHT - 1);
    write_colour(export, owners, box->node);
    fputs("\"/>", out);

    long room = (long)((box->width - 6) / LETTER_WIDTH);
    if (room >= 3) {
        bool is_cut = text_columns(name) > (size_t)room;
        size_t size = text_prefix_within(name, (size_t)room - is_cut).bytes;
        fprintf(out, "<text x=\"%.1f\" y=\"%zu\">", box->x + 3, y + 13);
        write_xml_text(out, name, size);
        fputs(is_cut ? "…</text>" : "</text>", out);
    }
    fputs("</g>\n", out);
}

static int write_svg(const Export *export)
{
    SCOPED(array_release) Boxes boxes = {0};
    SCOPED(buffer_release) Buffer heading = {0};
    describe_profile(export, &heading);
    buffer_printf(&heading, "\n");
    describe_quality(export, &heading);
    AUTO(free) uint8_t *owners = calltree_find_owners(export->tree, export->profile, export->flags->lines);
    if (!owners || lay_out(export, &boxes) < 0 || heading.failed)
        return -ENOMEM;
    size_t top = 2 * MARGIN + ROW_HEIGHT;
    for (const char *at = buffer_text(&heading); *at; at++)
        top += *at == '\n' ? ROW_HEIGHT : 0;
    size_t rows = boxes.count ? export->tree->nodes.items[boxes.items[boxes.count - 1].node].depth + 1 : 0;
    size_t height = top + rows * ROW_HEIGHT + MARGIN, y = MARGIN + 13;

    fprintf(export->out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" "
            "height=\"%zu\" viewBox=\"0 0 %d %zu\" font-family=\"monospace\" font-size=\"12\" fill=\"#111\">\n"
            "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
            WIDTH, height, WIDTH, height);
    for (char *rest = (char *)heading.bytes, *line; (line = strsep(&rest, "\n")); y += ROW_HEIGHT) {
        fprintf(export->out, "<text x=\"%d\" y=\"%zu\" font-family=\"sans-serif\" %s>", MARGIN, y,
                line == (char *)heading.bytes ? "font-size=\"15\" font-weight=\"bold\"" : "fill=\"#5b636d\"");
        write_xml_text(export->out, line, strlen(line));
        fputs("</text>\n", export->out);
    }
    ARRAY_EACH(box, &boxes)
        write_box(export, owners, box, top);
    fputs("</svg>\n", export->out);
    return 0;
}

const Exporter exporter_svg = {.name = "svg",
                               .limits_tree = true,
                               .can_invert = true,
                               .default_limit = 50000,
                               .write = write_svg,
                               .write_diff = write_svg};
