#include "import/ctf/walk.h"

static int walk_type(FieldWalk *walk, const CtfType *type, FieldSet wanted);

static const uint8_t *byte_at(const FieldWalk *walk, uint64_t at)
{
    return walk->bytes + (at / 8 - walk->first_byte);
}

static int skip(FieldWalk *walk, uint64_t size)
{
    if (walk->at > walk->end || size > walk->end - walk->at)
        return -ENODATA;
    walk->at += size;
    return 0;
}

/* Up to 64 bits, which may lie in nine bytes. */
static uint64_t integer_at(const FieldWalk *walk, const CtfType *type, uint64_t at)
{
    bool is_big = type->order == CTF_NATIVE ? walk->is_big_endian : type->order == CTF_BIG;
    const uint8_t *bytes = byte_at(walk, at);
    unsigned __int128 word = load_word(bytes, is_big), ninth = bytes[8];
    word = is_big ? (word << 8 | ninth) >> (72 - at % 8 - type->size) : (word | ninth << 64) >> at % 8;
    uint64_t value = (uint64_t)word & mask_of(type->size);
    return type->is_signed && value >> (type->size - 1) ? value | ~mask_of(type->size) : value;
}

static const WalkedInteger *find_integer(const FieldWalk *walk, CtfName name)
{
    for (size_t i = walk->integers->count; i--; --*walk->credit)
        if (walk->integers->items[i].member->name == name)
            return &walk->integers->items[i];
    return NULL;
}

static int walk_member(FieldWalk *walk, const CtfMember *member, FieldSet wanted, bool may_be_referred_to)
{
    const CtfType *type = member->type;
    uint64_t start = ctf_align(walk->at, type);
    int r = walk_type(walk, type, wanted & FIELDS_OF_HEADER);
    if (r < 0)
        return r;
    bool is_wanted = wanted & FIELD_BIT(member->field);
    walk->found |= wanted & FIELD_BIT(member->field);
    if (type->kind != CTF_INTEGER) {
        if (is_wanted)
            FIELD_TEXT(walk->values, member->field) =
                (FieldText){(const char *)byte_at(walk, start), (walk->at - start) / 8};
        return 0;
    }
    uint64_t value = integer_at(walk, type, start);
    if (is_wanted) {
        walk->values->numbers[member->field] = value & mask_of(type->size);
        walk->sizes[member->field] = (uint8_t)type->size;
    }
    return may_be_referred_to ? ARRAY_PUSH(walk->integers, (WalkedInteger){member, value}) : 0;
}

static int walk_members(FieldWalk *walk, const CtfType *type, FieldSet wanted)
{
    size_t integer_count = walk->integers->count;
    int r = skip(walk, 0);
    for (size_t i = 0; i < type->count && r == 0; i++)
        r = walk_member(walk, &type->members[i], wanted, type->size == CTF_VARYING);
    walk->integers->count = integer_count;
    return r;
}

static int walk_elements(FieldWalk *walk, const CtfType *element, uint64_t length)
{
    uint64_t size = 0;
    if (length && element->size != CTF_VARYING) {
        if (__builtin_mul_overflow(length - 1, ctf_align(element->size, element), &size))
            return -ENODATA;
        int r = skip(walk, size);
        if (r < 0)
            return r;
        return skip(walk, element->size);
    }
    int r = skip(walk, 0);
    /* After one that is empty, all are. */
    for (uint64_t before = UINT64_MAX; r == 0 && length-- && before != walk->at;) {
        before = walk->at;
        r = walk_type(walk, element, 0);
    }
    return r;
}

static int walk_string(FieldWalk *walk)
{
    if (skip(walk, 0) < 0)
        return -ENODATA;
    const uint8_t *start = byte_at(walk, walk->at), *end = memchr(start, 0, (walk->end - walk->at) / 8);
    return end ? skip(walk, 8 * (uint64_t)(end + 1 - start)) : -ENODATA;
}

static int walk_type(FieldWalk *walk, const CtfType *type, FieldSet wanted)
{
    if (--*walk->credit < 0)
        return -E2BIG;
    walk->at = ctf_align(walk->at, type);
    if (type->kind == CTF_STRUCT && (wanted || type->size == CTF_VARYING))
        return walk_members(walk, type, wanted);
    if (type->size != CTF_VARYING)
        return skip(walk, type->size);
    if (type->kind == CTF_STRING)
        return walk_string(walk);
    const WalkedInteger *referred = type->reference ? find_integer(walk, type->reference) : NULL;
    if (type->kind == CTF_ARRAY)
        return walk_elements(walk, type->element, referred ? referred->value : type->length);
    if (!referred)
        return -EBADMSG;
    const CtfType *tag = referred->member->type, *option = ctf_option(type, tag, referred->value);
    *walk->credit -= (int64_t)(tag->count + type->count) / 8;
    return option ? walk_type(walk, option, wanted) : -EBADMSG;
}

int walk_struct(FieldWalk *walk, const CtfType *type, FieldSet wanted)
{
    return type ? walk_type(walk, type, wanted) : 0;
}
