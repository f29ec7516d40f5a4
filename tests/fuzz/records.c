/* Targets for the records of drivers, of the kernel and of language runtimes. */
#include "binary/runtimes/jit_file.h"
#include "decode/address_space.h"
#include "decode/event_check.h"
#include "decode/perf_record.h"
#include "decode/runtimes/python_code.h"
#include "source/gpu/mali_chip.h"
#include "tests/fuzz/rig.h"
#include "tests/fuzz/targets.h"

bool fuzz_mali(Cursor input, UNUSED const char *variant)
{
    MaliChip chip;
    MaliCounter counter;
    if (mali_read_properties(input.at, size_of(input), &chip) < 0)
        return false;
    touch_text(chip.name.text);
    for (size_t i = 0; mali_counter_name(i); i++)
        if (mali_find_counter(&chip, mali_counter_name(i), &counter))
            REQUIRE(counter.block < MALI_BLOCK_COUNT && counter.index < MALI_MAX_VALUES);
    return true;
}

static void decode_text(Cursor bytes, Buffer *out)
{
    PythonText text = {.width = (uint16_t)cursor_fixed(&bytes, 1)};
    text.size = (uint16_t)size_of(bytes);
    memcpy(text.bytes, bytes.at, MINIMUM(size_of(bytes), sizeof text.bytes));
    python_text_decode(&text, out);
}

/* The first line's number, and four parts: a name, a path and a module, each after its width, and the table of lines.
 */
bool fuzz_python_code(Cursor input, UNUSED const char *variant)
{
    SCOPED(buffer_release) Buffer name = {0}, source = {0}, module = {0}, whole = {0};
    uint32_t first_line = (uint32_t)cursor_fixed(&input, 4), lines = 0;
    decode_text(take_part(&input), &name);
    decode_text(take_part(&input), &source);
    decode_text(take_part(&input), &module);
    python_name_qualify(buffer_text(&name), buffer_text(&source), buffer_text(&module), &whole);
    for (unsigned minor = 9; minor <= 11; minor++)
        for (uint32_t instruction = 1; instruction < RUNTIME_NO_POSITION; instruction *= 8)
            lines |= python_line_of(input, minor, first_line, instruction - 1);
    return lines && whole.size;
}

bool read_mappings(const Buffer *events)
{
    AddressSpace *space = address_space_new();
    bool has_any = false;
    REQUIRE(space);
    for (size_t at = 0; at < events->size;) {
        const MapEvent *map = (const void *)(events->bytes + at);
        REQUIRE(event_is_valid(&map->header, events->size - at));
        if (map->header.kind == EVENT_MAP && address_space_map(&space, map) == 0) {
            REQUIRE(address_space_find(space, map->start)->end == map->end);
            has_any = true;
        }
        at += map->header.size;
    }
    address_space_unref(space);
    return has_any;
}

/* Each part is a record. */
bool fuzz_side_band(Cursor input, UNUSED const char *variant)
{
    SCOPED(buffer_release) Buffer events = {0};
    while (cursor_has_more(&input)) {
        Cursor part = take_part(&input);
        AUTO(free) char *record = text_of(part);
        perf_record_decode(record, size_of(part), &events);
    }
    return read_mappings(&events);
}

/* A perf map or a jitdump file, read when half of it is there and again when all is. */
bool fuzz_jit_file(Cursor input, UNUSED const char *variant)
{
    SCOPED(fd_close) int fd = file_of(input);
    JitBatch batch = {0};
    size_t entry_bytes = 0;
    for (size_t halves = 1; halves <= 2; halves++) {
        SCOPED(buffer_release) Buffer result = {0};
        if (jit_file_read(fd, batch.next, size_of(input) * halves / 2, &result) < 0)
            return false;
        REQUIRE(read_jit_batch(bytes_in(&result)));
        keep_as_seed("jit-batch", bytes_in(&result));
        memcpy(&batch, result.bytes, sizeof batch);
        entry_bytes += result.size - sizeof batch;
    }
    return entry_bytes;
}
