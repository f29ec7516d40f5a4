/*
 * retime FROM TO SAMPLES RATE: copies a capture up to its first SAMPLES samples, with time stretched so that they come
 * at RATE a second and weigh what they would at 19 Hz.
 */
#include <fcntl.h>

#include "base/clock.h"
#include "base/io.h"
#include "decode/event_check.h"

#define MAGIC_BYTES 16
#define TICK_NS (500 * NS_PER_MS)

typedef struct Stretch {
    uint64_t first_ns;
    double factor;
} Stretch;

static void stretch(const Stretch *by, void *time)
{
    uint64_t *time_ns = time;
    if (*time_ns > by->first_ns)
        *time_ns = by->first_ns + (uint64_t)((double)(*time_ns - by->first_ns) * by->factor);
}

static void retime(const Stretch *by, Event *event)
{
    stretch(by, &event->time_ns);
    if (event->kind == EVENT_SAMPLE) {
        stretch(by, &((SampleRecord *)event)->process_start_ns);
        ((SampleRecord *)event)->weight_ns = NS_PER_S / 19;
    } else if (event->kind == EVENT_FILE)
        stretch(by, &((FileEvent *)event)->mapped_ns);
    else if (event->kind == EVENT_SCAN) {
        stretch(by, &((ScanEvent *)event)->began_ns);
        for (const MapEvent *map = NULL; (map = scan_next((ScanEvent *)event, map));)
            stretch(by, (void *)&map->header.time_ns);
    }
}

int main(int argc, char **argv)
{
    const void *bytes;
    size_t size, end = MAGIC_BYTES;
    uint64_t wanted, rate, samples = 0, last_ns = 0;
    AUTO(fclose) FILE *out = argc == 5 ? fopen(argv[2], "w") : NULL;
    if (!out || io_map_file(open(argv[1], O_RDONLY), &bytes, &size) < 0 ||
        text_parse_number(argv[3], 2, UINT32_MAX, &wanted) < 0 || text_parse_number(argv[4], 1, UINT32_MAX, &rate) < 0)
        return 2;

    Stretch by = {0};
    for (const Event *event;
         samples < wanted && event_is_valid(event = (const void *)((const char *)bytes + end), size - end);
         end += event->size)
        if (event->kind == EVENT_SAMPLE) {
            by.first_ns = samples++ ? by.first_ns : event->time_ns;
            last_ns = event->time_ns;
        }
    if (samples < wanted) {
        fprintf(stderr, "the capture has only %zu samples\n", (size_t)samples);
        return 1;
    }
    by.factor = (double)samples * NS_PER_S / (double)rate / (double)(last_ns - by.first_ns);

    SCOPED(buffer_release) Buffer copy = {0};
    TickEvent tick = {0};
    fwrite(bytes, MAGIC_BYTES, 1, out);
    for (size_t at = MAGIC_BYTES; at < end && !copy.failed; at += copy.size) {
        const Event *original = (const void *)((const char *)bytes + at);
        buffer_clear(&copy);
        buffer_append(&copy, original, original->size);
        Event *event = (void *)copy.bytes;
        retime(&by, event);
        if (event->kind == EVENT_TICK && !tick.header.size)
            fwrite(memcpy(&tick, event, sizeof tick), sizeof tick, 1, out);
        while (event->kind == EVENT_SAMPLE && tick.header.time_ns + TICK_NS < event->time_ns) {
            tick.header.time_ns += TICK_NS;
            tick.progress.wall_ns += TICK_NS;
            tick.progress.complete_ns = tick.header.time_ns;
            fwrite(&tick, sizeof tick, 1, out);
        }
        if (event->kind != EVENT_TICK && event->kind != EVENT_POINT)
            fwrite(event, event->size, 1, out);
    }
    return fflush(out) != 0;
}
