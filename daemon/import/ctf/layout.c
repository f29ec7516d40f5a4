#include "import/ctf/layout.h"

#define MAX_BYTES (64 * KIB)
#define MAX_MEMBERS 256

/* Places are in bits from the last multiple of eight bytes. */
typedef struct Placing {
    bool is_big_endian, has_failed;
    uint64_t start, at;
} Placing;

/* Returns where it starts. */
static uint64_t enter(Placing *placing, const CtfType *type)
{
    placing->has_failed |= type->align > 8 * LAYOUT_PHASES || type->count > MAX_MEMBERS;
    return placing->at = ctf_align(placing->at, type);
}

static uint64_t pass(Placing *placing, const CtfType *type)
{
    uint64_t start = enter(placing, type);
    placing->has_failed |= type->size > 8 * MAX_BYTES;
    placing->at += placing->has_failed ? 0 : type->size;
    return start;
}

static Spot spot_at(Placing *placing, const CtfMember *member, uint64_t at)
{
    const CtfType *type = member->type;
    uint64_t end = at % 8 + type->size;
    placing->has_failed |=
        end > 64 || (type->order != CTF_NATIVE && (type->order == CTF_BIG) != placing->is_big_endian);
    return placing->has_failed ? (Spot){0}
                               : (Spot){mask_of(type->size), (uint32_t)((at - placing->start) / 8),
                                        (uint8_t)(placing->is_big_endian ? 64 - end : at % 8), member->field};
}

static uint32_t bytes_placed(Placing *placing)
{
    placing->has_failed |= placing->at % 8 != 0;
    return (uint32_t)((placing->at - placing->start) / 8);
}

/* In LTTng's two headers the id is also the tag of a variant, whose first option is the short form. */
static void place_header(Placing *placing, const CtfType *type, const CtfMember *id, HeaderLayout *layout)
{
    enter(placing, type);
    for (size_t i = 0; i < type->count && !placing->has_failed; i++) {
        const CtfMember *member = &type->members[i];
        const CtfType *inner = member->type;
        if (inner->kind == CTF_VARIANT && id && inner->reference == id->name && !id->type->ranges->first) {
            layout->id_limit = MINIMUM(layout->id_limit, id->type->ranges->last + 1);
            inner = ctf_option(inner, id->type, 0) ?: inner;
        }
        if (inner->kind == CTF_STRUCT) {
            place_header(placing, inner, NULL, layout);
            continue;
        }
        uint64_t at = pass(placing, inner);
        if (member->field != FIELD_ID && member->field != FIELD_TIMESTAMP)
            continue;
        Spot *spot = member->field == FIELD_ID ? &layout->id : &layout->timestamp;
        placing->has_failed |= spot->mask || inner->is_signed;
        *spot = spot_at(placing, member, at);
        id = member->field == FIELD_ID && inner->ranges ? member : id;
    }
}

int layout_header(const CtfMetadata *metadata, CtfStreamClass *stream)
{
    if (stream->layouts)
        return 0;
    stream->layouts = calloc(LAYOUT_PHASES, sizeof *stream->layouts);
    if (!stream->layouts)
        return -ENOMEM;
    for (uint64_t phase = 0; stream->event_header && phase < LAYOUT_PHASES; phase++) {
        Placing placing = {metadata->is_big_endian, false, 8 * phase, 8 * phase};
        HeaderLayout layout = {.id_limit = stream->event_count};
        place_header(&placing, stream->event_header, NULL, &layout);
        layout.bytes = bytes_placed(&placing);
        if (!placing.has_failed && layout.timestamp.mask)
            stream->layouts[phase] = layout;
    }
    return 0;
}

static void place_struct(Placing *placing, const CtfType *type, FieldSet wanted, EventLayout *layout)
{
    if (!type)
        return;
    enter(placing, type);
    for (size_t i = 0; i < type->count && !placing->has_failed; i++) {
        const CtfMember *member = &type->members[i];
        uint64_t at = pass(placing, member->type);
        if (!(wanted & FIELD_BIT(member->field)))
            continue;
        if (member->field == FIELD_PROCNAME) {
            layout->procname_byte = (uint32_t)((at - placing->start) / 8);
            layout->procname_bytes = (uint32_t)(member->type->size / 8);
        }
        placing->has_failed |= member->field > FIELD_PROCNAME || at % 8;
        for (size_t k = 0; k < COUNT_OF(layout->spots); k++)
            if (layout->spots[k].field == member->field)
                layout->spots[k] = spot_at(placing, member, at);
    }
}

void layout_event(const CtfMetadata *metadata, const CtfStreamClass *stream, CtfEventClass *event)
{
    event->is_laid_out = true;
    AUTO(free) EventLayout *layouts = calloc(LAYOUT_PHASES, sizeof *layouts);
    for (uint64_t phase = 0; layouts && phase < LAYOUT_PHASES; phase++) {
        Placing placing = {metadata->is_big_endian, false, 8 * phase, 8 * phase};
        EventLayout *layout = &layouts[phase];
        for (uint8_t i = 0; event->meaning && i < 3; i++) {
            layout->spots[i].field = FIELD_VPID + i;
            layout->spots[3 + i].field = event->meaning->numbers[i];
        }
        place_struct(&placing, stream->event_context, event->contexts, layout);
        place_struct(&placing, event->context, event->contexts, layout);
        place_struct(&placing, event->fields, event->meaning ? meaning_fields(event->meaning) : 0, layout);
        layout->bytes = bytes_placed(&placing);
        if (placing.has_failed)
            return;
    }
    event->layouts = TAKE(layouts);
}
