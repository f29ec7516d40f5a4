/* The types of a trace's fields, and how TSDL declares them. Sizes and alignments are in bits. */
#pragma once

#include "base/interner.h"
#include "import/ctf/tokens.h"
#include "import/ctf/vocabulary.h"

#define CTF_MAX_NESTING 64

/* In one type, with aliases written out; one of a fixed size counts as one. It bounds the work for an event. */
#define CTF_MAX_PARTS 65536

#define CTF_VARYING UINT64_MAX

typedef enum CtfKind {
    CTF_INTEGER, /* also an enumeration */
    CTF_FLOAT,
    CTF_STRING,
    CTF_STRUCT,
    CTF_VARIANT,
    CTF_ARRAY, /* also a sequence */
} CtfKind;

typedef enum CtfOrder {
    CTF_NATIVE,
    CTF_LITTLE,
    CTF_BIG,
} CtfOrder;

/* Names are numbers from 1, equal for equal texts once a leading underscore is dropped. */
typedef uint32_t CtfName;

typedef struct CtfMember {
    const struct CtfType *type;
    CtfName name;
    Field field; /* by its name, if its type suits that */
} CtfMember;

typedef struct CtfRange {
    uint64_t first, last;
    CtfName name;
} CtfRange;

typedef struct CtfType {
    CtfKind kind;
    CtfOrder order;
    bool is_signed;
    uint32_t align, nesting, parts;
    uint64_t size; /* once aligned; or CTF_VARYING */

    CtfName reference; /* a variant's tag or a sequence's length; or 0 */
    uint64_t length;
    const struct CtfType *element;
    const CtfMember *members;
    const CtfRange *ranges;
    size_t count; /* of members or ranges */
} CtfType;

static inline uint64_t ctf_align(uint64_t at, const CtfType *type)
{
    return (at + type->align - 1) & -(uint64_t)type->align;
}

/* The option of a variant for a value of its tag, or NULL. */
const CtfType *ctf_option(const CtfType *variant, const CtfType *tag, uint64_t value);

/* The memory of types. A zeroed one is empty. */
typedef ARRAY(void *) CtfTypes;

void ctf_types_release(CtfTypes *types);

typedef struct CtfAlias {
    CtfName name;
    const CtfType *type;
} CtfAlias;

/* Set the first two members, and zero the rest. After a failure of the tokens, its results are stand-ins. */
typedef struct TypeParser {
    Tokens *tokens;
    CtfTypes *types;
    Interner names;
    ARRAY(const CtfType *) aliases; /* by name */
    ARRAY(CtfAlias) hidden;         /* what the aliases were before each declaration */
    unsigned nesting;
    bool has_padding; /* some type is aligned to more than a byte */
} TypeParser;

void type_parser_release(TypeParser *parser);

const CtfType *type_parse(TypeParser *parser);

/* Reads a typealias or a typedef, if one follows. */
bool type_parse_alias(TypeParser *parser);

/* Forgets the aliases that were declared since `hidden` had that many. */
void type_parser_leave(TypeParser *parser, size_t hidden_count);

const char *type_parser_name(const TypeParser *parser, CtfName name);

/* An entry of a block: `key = value;`, or the start of `key := type;`. */
typedef struct CtfEntry {
    char key[TOKEN_MAX_BYTES];
    bool has_type, is_number;
    uint64_t number;
    char text[TOKEN_MAX_BYTES];
} CtfEntry;

void ctf_entry_parse(Tokens *tokens, CtfEntry *entry);

/* These fail the tokens for a value of another kind. */
uint64_t ctf_entry_number(Tokens *tokens, const CtfEntry *entry);
CtfOrder ctf_entry_order(Tokens *tokens, const CtfEntry *entry);
