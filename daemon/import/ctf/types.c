#include "import/ctf/types.h"

#include <stdio.h>

#define MAX_SIZE ((uint64_t)1 << 40)
#define MAX_ALIGN ((uint64_t)1 << 20)

static const CtfType stand_in = {CTF_INTEGER, .align = 8, .nesting = 1, .parts = 1, .size = 8};

const CtfType *ctf_option(const CtfType *variant, const CtfType *tag, uint64_t value)
{
    for (size_t i = 0; i < tag->count; i++) {
        const CtfRange *range = &tag->ranges[i];
        if (value - range->first > range->last - range->first)
            continue;
        for (size_t k = 0; k < variant->count; k++)
            if (variant->members[k].name == range->name)
                return variant->members[k].type;
        break;
    }
    return NULL;
}

void ctf_types_release(CtfTypes *types)
{
    ARRAY_EACH(memory, types)
        free(*memory);
    array_release(types);
}

void type_parser_release(TypeParser *parser)
{
    interner_release(&parser->names);
    array_release(&parser->aliases);
    array_release(&parser->hidden);
}

static bool has_memory(TypeParser *parser, int result)
{
    if (result < 0)
        tokens_fail(parser->tokens, -ENOMEM, "out of memory");
    return result >= 0;
}

/* A lasting copy; NULL for no bytes, and after a failure. */
static const void *keep(TypeParser *parser, const void *bytes, size_t size)
{
    if (!size || parser->tokens->failure)
        return NULL;
    AUTO(free) void *copy = malloc(size);
    if (!has_memory(parser, copy ? ARRAY_PUSH(parser->types, copy) : -ENOMEM))
        return NULL;
    return memcpy(TAKE(copy), bytes, size);
}

static const CtfType *keep_type(TypeParser *parser, CtfType type)
{
    if (type.size != CTF_VARYING && type.size > MAX_SIZE)
        tokens_fail(parser->tokens, -E2BIG, "a field is larger than 128 GiB");
    if (++type.nesting > CTF_MAX_NESTING)
        tokens_fail(parser->tokens, -E2BIG, "types are nested more than %d deep", CTF_MAX_NESTING);
    if (++type.parts > CTF_MAX_PARTS)
        tokens_fail(parser->tokens, -E2BIG, "a type has more than %d parts", CTF_MAX_PARTS);
    parser->has_padding |= type.align > 8;
    return keep(parser, &type, sizeof type) ?: &stand_in;
}

static uint32_t parts_of(const CtfType *type)
{
    return type->size == CTF_VARYING ? type->parts : 1;
}

static CtfName intern(TypeParser *parser, const char *text)
{
    uint32_t id = 0;
    return has_memory(parser, interner_add_string(&parser->names, text, &id)) ? id + 1 : 0;
}

static CtfName intern_field(TypeParser *parser, const char *text)
{
    return intern(parser, text + (*text == '_'));
}

const char *type_parser_name(const TypeParser *parser, CtfName name)
{
    return name ? interner_key(&parser->names, name - 1) : "";
}

static void declare(TypeParser *parser, const char *text, const CtfType *type)
{
    CtfName name = intern(parser, text);
    if (has_memory(parser, ARRAY_EXTEND(&parser->aliases, name + 1)
                               ?: ARRAY_PUSH(&parser->hidden, (CtfAlias){name, parser->aliases.items[name]})))
        parser->aliases.items[name] = type;
}

void type_parser_leave(TypeParser *parser, size_t hidden_count)
{
    while (parser->hidden.count > hidden_count) {
        CtfAlias alias = parser->hidden.items[--parser->hidden.count];
        parser->aliases.items[alias.name] = alias.type;
    }
}

static const CtfType *look_up(TypeParser *parser, const char *text)
{
    CtfName name = intern(parser, text);
    const CtfType *type = name < parser->aliases.count ? parser->aliases.items[name] : NULL;
    if (!type)
        tokens_fail(parser->tokens, -EBADMSG, "the type '%.80s' is not declared", text);
    return type ?: &stand_in;
}

/* Appends the present token to a text of TOKEN_MAX_BYTES, and moves on. */
static void take_word(Tokens *tokens, const char *separator, char *text)
{
    size_t length = strlen(text);
    if (length + strlen(tokens->text) + 1 >= TOKEN_MAX_BYTES)
        return tokens_fail(tokens, -E2BIG, "a name is longer than %d bytes", TOKEN_MAX_BYTES - 2);
    stpcpy(stpcpy(text + length, length ? separator : ""), tokens->text);
    tokens_next(tokens);
}

static void read_path(Tokens *tokens, char *path)
{
    *path = '\0';
    do
        if (tokens->kind == TOKEN_WORD)
            take_word(tokens, ".", path);
        else
            tokens_miss(tokens, "a name");
    while (tokens_accept(tokens, "."));
}

/* As in `unsigned long`. */
static void read_words(Tokens *tokens, char *words)
{
    *words = '\0';
    if (tokens->kind != TOKEN_WORD)
        tokens_miss(tokens, "a type");
    while (tokens->kind == TOKEN_WORD || tokens_are_at(tokens, "*"))
        take_word(tokens, " ", words);
}

void ctf_entry_parse(Tokens *tokens, CtfEntry *entry)
{
    read_path(tokens, entry->key);
    *entry->text = '\0';
    entry->number = entry->is_number = false;
    entry->has_type = tokens_accept(tokens, ":=");
    if (entry->has_type)
        return;
    tokens_expect(tokens, "=");
    if (tokens->kind == TOKEN_WORD)
        read_path(tokens, entry->text);
    else if (tokens->kind == TOKEN_TEXT) {
        stpcpy(entry->text, tokens->text);
        tokens_next(tokens);
    } else {
        entry->is_number = true;
        entry->number = tokens_number(tokens);
    }
    tokens_expect(tokens, ";");
}

uint64_t ctf_entry_number(Tokens *tokens, const CtfEntry *entry)
{
    if (!entry->is_number)
        tokens_fail(tokens, -EBADMSG, "%.60s is not a number", entry->key);
    return entry->number;
}

CtfOrder ctf_entry_order(Tokens *tokens, const CtfEntry *entry)
{
    if (string_equal(entry->text, "le"))
        return CTF_LITTLE;
    if (string_equal(entry->text, "be") || string_equal(entry->text, "network"))
        return CTF_BIG;
    if (!string_equal(entry->text, "native"))
        tokens_fail(tokens, -EBADMSG, "'%.60s' is no byte order", entry->text);
    return CTF_NATIVE;
}

static uint32_t check_align(Tokens *tokens, uint64_t align)
{
    if (align && align <= MAX_ALIGN && !(align & (align - 1)))
        return (uint32_t)align;
    tokens_fail(tokens, -EBADMSG, "an alignment is not a power of two up to 2^20");
    return 1;
}

static const CtfType *parse_scalar(TypeParser *parser, CtfKind kind)
{
    Tokens *tokens = parser->tokens;
    CtfType type = {.kind = kind};
    if (kind != CTF_STRING || tokens_are_at(tokens, "{"))
        for (tokens_expect(tokens, "{"); !tokens->failure && !tokens_accept(tokens, "}");) {
            CtfEntry entry;
            ctf_entry_parse(tokens, &entry);
            if (string_equal(entry.key, "size") || string_ends_with(entry.key, "_dig"))
                type.size += MINIMUM(ctf_entry_number(tokens, &entry), 1024);
            else if (string_equal(entry.key, "align"))
                type.align = check_align(tokens, ctf_entry_number(tokens, &entry));
            else if (string_equal(entry.key, "signed"))
                type.is_signed = entry.number || strcasecmp(entry.text, "true") == 0;
            else if (string_equal(entry.key, "byte_order"))
                type.order = ctf_entry_order(tokens, &entry);
        }
    if (kind == CTF_STRING)
        return keep_type(parser, (CtfType){kind, .align = 8, .size = CTF_VARYING});
    if (!type.size || type.size > (kind == CTF_INTEGER ? 64 : 128))
        tokens_fail(tokens, -EBADMSG, "a number's size is missing, or is more than 64 bits");
    if (!type.align)
        type.align = type.size % 8 ? 1 : 8;
    return keep_type(parser, type);
}

/* In `name[2][3]`, the first length is the outer one. */
static const CtfType *parse_lengths(TypeParser *parser, const CtfType *element, unsigned nesting)
{
    Tokens *tokens = parser->tokens;
    if (nesting > CTF_MAX_NESTING || !tokens_accept(tokens, "["))
        return element;
    CtfType array = {CTF_ARRAY, .size = CTF_VARYING};
    if (tokens->kind == TOKEN_WORD) {
        char path[TOKEN_MAX_BYTES];
        read_path(tokens, path);
        array.reference = intern_field(parser, path);
    } else
        array.length = tokens_number(tokens);
    tokens_expect(tokens, "]");

    element = parse_lengths(parser, element, nesting + 1);
    array.element = element;
    array.align = element->align;
    array.nesting = element->nesting;
    array.parts = parts_of(element);
    if (!array.reference && element->size != CTF_VARYING) {
        uint64_t stride = ctf_align(element->size, element);
        if (!array.length)
            array.size = 0;
        else if (stride && array.length > MAX_SIZE / stride)
            array.size = MAX_SIZE + 1;
        else
            array.size = (array.length - 1) * stride + element->size;
    }
    return keep_type(parser, array);
}

static const CtfType *parse_enum_body(TypeParser *parser, const CtfType *container)
{
    Tokens *tokens = parser->tokens;
    SCOPED(array_release) ARRAY(CtfRange) ranges = {0};
    if (container->kind != CTF_INTEGER)
        tokens_fail(tokens, -EBADMSG, "an enumeration is not of integers");
    for (CtfRange range = {.last = UINT64_MAX}; !tokens->failure && !tokens_accept(tokens, "}");) {
        if (tokens->kind != TOKEN_WORD && tokens->kind != TOKEN_TEXT)
            tokens_miss(tokens, "a label");
        range.name = intern_field(parser, tokens->text);
        tokens_next(tokens);
        range.first = tokens_accept(tokens, "=") ? tokens_number(tokens) : range.last + 1;
        range.last = tokens_accept(tokens, "...") ? tokens_number(tokens) : range.first;
        has_memory(parser, ARRAY_PUSH(&ranges, range));
        if (!tokens_are_at(tokens, "}"))
            tokens_expect(tokens, ",");
    }
    CtfType type = *container;
    type.ranges = keep(parser, ranges.items, ranges.count * sizeof *ranges.items);
    type.count = ranges.count;
    type.nesting = type.parts = 0;
    return keep_type(parser, type);
}

static Field field_for(const char *name, const CtfType *type)
{
    Field field = field_find(name);
    const CtfType *element = type->element;
    bool is_text = type->kind == CTF_STRING ||
                   (element && element->kind == CTF_INTEGER && element->size == 8 && element->align == 8);
    return (FIELD_BIT(field) & FIELDS_OF_TEXT ? is_text : type->kind == CTF_INTEGER) ? field : FIELD_NONE;
}

static const CtfType *parse_keyword_type(TypeParser *parser);

typedef ARRAY(CtfMember) Members;

/* `type name, name[2];` gives members, or without `members` aliases. */
static void parse_declaration(TypeParser *parser, Members *members)
{
    Tokens *tokens = parser->tokens;
    char words[TOKEN_MAX_BYTES], *name = NULL;
    const CtfType *type = parse_keyword_type(parser);
    if (type && tokens_accept(tokens, ";"))
        return;
    if (!type) {
        read_words(tokens, words);
        name = strrchr(words, ' ');
        if (!name)
            return tokens_miss(tokens, "a field's name");
        *name++ = '\0';
        type = look_up(parser, words);
    }
    do {
        if (!name)
            read_path(tokens, name = words);
        CtfMember member = {parse_lengths(parser, type, 0), intern_field(parser, name), FIELD_NONE};
        member.field = field_for(type_parser_name(parser, member.name), member.type);
        if (members)
            has_memory(parser, ARRAY_PUSH(members, member));
        else
            declare(parser, name, member.type);
        name = NULL;
    } while (tokens_accept(tokens, ","));
    tokens_expect(tokens, ";");
}

static const CtfType *parse_body(TypeParser *parser, CtfType type)
{
    Tokens *tokens = parser->tokens;
    SCOPED(array_release) Members members = {0};
    size_t hidden_count = parser->hidden.count;
    while (!tokens->failure && !tokens_accept(tokens, "}"))
        if (!type_parse_alias(parser))
            parse_declaration(parser, &members);
    type_parser_leave(parser, hidden_count);
    if (type.kind == CTF_STRUCT && tokens_accept(tokens, "align")) {
        tokens_expect(tokens, "(");
        type.align = check_align(tokens, tokens_number(tokens));
        tokens_expect(tokens, ")");
    }

    ARRAY_EACH(member, &members) {
        const CtfType *inner = member->type;
        type.nesting = MAXIMUM(type.nesting, inner->nesting);
        type.parts = MINIMUM(type.parts + parts_of(inner), CTF_MAX_PARTS);
        type.align = type.kind == CTF_STRUCT ? MAXIMUM(type.align, inner->align) : 1;
        if (type.size != CTF_VARYING)
            type.size = inner->size == CTF_VARYING ? CTF_VARYING
                                                   : MINIMUM(ctf_align(type.size, inner) + inner->size, MAX_SIZE + 1);
    }
    type.members = keep(parser, members.items, members.count * sizeof *members.items);
    type.count = members.count;
    return keep_type(parser, type);
}

/* A struct, a variant or an enumeration: with a name, a body or both. */
static const CtfType *parse_compound(TypeParser *parser)
{
    Tokens *tokens = parser->tokens;
    char name[TOKEN_MAX_BYTES] = "", tag[TOKEN_MAX_BYTES] = "";
    bool is_enum = tokens_are_at(tokens, "enum"), is_variant = tokens_are_at(tokens, "variant");
    take_word(tokens, "", name);
    bool is_named = tokens->kind == TOKEN_WORD;
    if (is_named)
        take_word(tokens, " ", name);
    if (is_variant && tokens_accept(tokens, "<")) {
        read_path(tokens, tag);
        tokens_expect(tokens, ">");
    }
    CtfName reference = *tag ? intern_field(parser, tag) : 0;
    const CtfType *container = is_enum && tokens_accept(tokens, ":") ? type_parse(parser) : NULL;

    if (is_named && !tokens_are_at(tokens, "{")) {
        const CtfType *known = look_up(parser, name);
        CtfType tagged = *known;
        tagged.reference = reference;
        if (!reference)
            return known;
        return keep(parser, &tagged, sizeof tagged) ?: &stand_in;
    }
    tokens_expect(tokens, "{");
    const CtfType *type;
    if (is_enum)
        type = parse_enum_body(parser, container ?: look_up(parser, "int"));
    else if (is_variant)
        type = parse_body(parser, (CtfType){CTF_VARIANT, .align = 1, .size = CTF_VARYING, reference});
    else
        type = parse_body(parser, (CtfType){CTF_STRUCT, .align = 1});
    if (is_named)
        declare(parser, name, type);
    return type;
}

/* NULL unless a keyword follows. */
static const CtfType *parse_keyword_type(TypeParser *parser)
{
    Tokens *tokens = parser->tokens;
    const CtfType *type = NULL;
    if (++parser->nesting > CTF_MAX_NESTING)
        tokens_fail(tokens, -E2BIG, "types are nested more than %d deep", CTF_MAX_NESTING);
    if (tokens_accept(tokens, "integer"))
        type = parse_scalar(parser, CTF_INTEGER);
    else if (tokens_accept(tokens, "floating_point"))
        type = parse_scalar(parser, CTF_FLOAT);
    else if (tokens_accept(tokens, "string"))
        type = parse_scalar(parser, CTF_STRING);
    else if (tokens_are_at(tokens, "struct") || tokens_are_at(tokens, "variant") || tokens_are_at(tokens, "enum"))
        type = parse_compound(parser);
    parser->nesting--;
    return type;
}

const CtfType *type_parse(TypeParser *parser)
{
    char words[TOKEN_MAX_BYTES];
    const CtfType *type = parse_keyword_type(parser);
    if (type)
        return type;
    read_words(parser->tokens, words);
    return look_up(parser, words);
}

bool type_parse_alias(TypeParser *parser)
{
    Tokens *tokens = parser->tokens;
    if (tokens_accept(tokens, "typedef")) {
        parse_declaration(parser, NULL);
        return true;
    }
    if (!tokens_accept(tokens, "typealias"))
        return false;
    char words[TOKEN_MAX_BYTES];
    const CtfType *type = parse_lengths(parser, type_parse(parser), 0);
    tokens_expect(tokens, ":=");
    read_words(tokens, words);
    declare(parser, words, type);
    tokens_expect(tokens, ";");
    return true;
}
