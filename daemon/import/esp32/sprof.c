/* The ESP32 semihosting profiler's sprof.out: a header, and then banks of slots that are to be added up. */
#include <inttypes.h>
#include <stdio.h>

#include "import/esp32/firmware.h"
#include "import/esp32/pairs.h"
#include "import/formats.h"

#define MAGIC "sprf"
#define MAX_SLOTS 1000000

/* All numbers are little-endian. */
typedef struct Header {
    char magic[4];
    uint32_t pointer_size, slots, samples_per_second, cores;
} Header;

typedef struct Slot {
    uint32_t callee, caller;
    uint32_t values[PAIR_VALUE_COUNT];
} Slot;

/* It follows a bank's slots. Those from `used` on are empty, or left over from an earlier bank. */
typedef struct BankEnd {
    uint32_t used, checks;
} BankEnd;

typedef struct Sprof {
    Pairs pairs;
    Firmware firmware;
    size_t unnamed;
    uint32_t first_unnamed;
} Sprof;

static void sprof_release(Sprof *sprof)
{
    pairs_release(&sprof->pairs);
    firmware_release(&sprof->firmware);
}

static bool sprof_recognises(Cursor head)
{
    return head.end - head.at > 5 && memcmp(head.at, MAGIC, strlen(MAGIC)) == 0 && !head.at[5];
}

/* The device has already turned a return address into that of its call. */
static uint32_t place_of(Sprof *sprof, uint32_t address)
{
    uint32_t place = 0;
    if (pairs_find(&sprof->pairs, &address, sizeof address, &place))
        return place;
    CodeName names[NAMES_MAX_INLINE_DEPTH];
    char text[16];
    size_t count = firmware_look_up(&sprof->firmware, address, names);
    if (!count) {
        snprintf(text, sizeof text, "0x%08" PRIx32, address);
        names[count++] = CODE_NAME(word_of(text));
        sprof->first_unnamed = sprof->unnamed++ ? sprof->first_unnamed : address;
    }
    pairs_name(&sprof->pairs, NO_WORD, names, count);
    return place;
}

static void add_slots(Sprof *sprof, const uint8_t *bytes, uint32_t count)
{
    for (Slot slot; count--; bytes += sizeof slot) {
        memcpy(&slot, bytes, sizeof slot);
        uint32_t caller = place_of(sprof, slot.caller), callee = place_of(sprof, slot.callee);
        pairs_add(&sprof->pairs, caller, callee, (uint64_t[]){slot.values[0], slot.values[1], slot.values[2]});
    }
}

static void read_banks(Import *import, Sprof *sprof, uint32_t slots)
{
    size_t size = slots * sizeof(Slot) + sizeof(BankEnd);
    for (Cursor bank; bank = input_peek(&import->input, size), !import->failure && cursor_has_more(&bank);) {
        BankEnd end = {UINT32_MAX, 0};
        bool is_whole = (size_t)(bank.end - bank.at) >= size;
        if (is_whole)
            memcpy(&end, bank.at + size - sizeof end, sizeof end);
        if (end.used > slots)
            return import_note(import, "the bank at byte %" PRIu64 " is %s; only those before it are imported",
                               input_offset(&import->input), is_whole ? "damaged" : "cut off");
        add_slots(sprof, bank.at, end.used);
        input_skip(&import->input, size);
    }
}

static int sprof_read(Import *import, Error *error)
{
    Header header;
    Cursor head = input_peek(&import->input, sizeof header);
    if ((size_t)(head.end - head.at) < sizeof header || !sprof_recognises(head))
        return error_set(error, -EBADMSG, "its first %zu bytes are not the header of a sprof.out", sizeof header);
    memcpy(&header, head.at, sizeof header);
    if (header.pointer_size != 4)
        return error_set(error, -EBADMSG, "byte 4 says that a pointer has %" PRIu32 " bytes, and not 4",
                         header.pointer_size);
    if (!header.slots || header.slots > MAX_SLOTS)
        return error_set(error, -EBADMSG, "byte 8 says that a bank has %" PRIu32 " slots, and not 1 to %d",
                         header.slots, MAX_SLOTS);
    input_skip(&import->input, sizeof header);

    SCOPED(sprof_release) Sprof sprof = {0};
    pairs_init(&sprof.pairs, import);
    int r = firmware_open(import, &sprof.firmware, error);
    if (r < 0)
        return r;
    read_banks(import, &sprof, header.slots);
    if (sprof.unnamed)
        import_note(import, "%zu of its %zu addresses have no name, such as 0x%08" PRIx32 "; %s", sprof.unnamed,
                    sprof.pairs.places.count, sprof.first_unnamed,
                    sprof.firmware.count ? "check that --elf is the firmware that ran, and add the ROM's with another"
                                         : "name the firmware with --elf");
    pairs_deliver(&sprof.pairs);
    return 0;
}

const Importer importer_esp32 = {"esp32", .recognises = sprof_recognises, .read = sprof_read};
