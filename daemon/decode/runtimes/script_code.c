#include "decode/runtimes/script_code.h"

#include <unistr.h>

#include "model/runtime_notes.h"

#define EVALUATED "(eval)"

bool script_code_is_valid(const RuntimeRecord *record)
{
    const ScriptCodeRecord *code = (const void *)record;
    const size_t fixed_size = offsetof(ScriptCodeRecord, table);
    return record->header.size >= fixed_size && code->table_bytes <= record->header.size - fixed_size;
}

void script_code_release(ScriptCode *code)
{
    buffer_release(&code->name);
    buffer_release(&code->source);
    buffer_release(&code->lines);
}

typedef struct ScriptTexts {
    char owner[SCRIPT_TEXT_BYTES + 1], name[SCRIPT_TEXT_BYTES + 1], source[SCRIPT_TEXT_BYTES + 1];
} ScriptTexts;

static void terminate_text(const ScriptText *text, char to[SCRIPT_TEXT_BYTES + 1])
{
    size_t size = MINIMUM(text->size, sizeof text->bytes);
    memcpy(to, text->bytes, size);
    to[size] = '\0';
}

/* Perl keeps a name in Latin-1 if that has all its letters. */
static void append_perl_name(Buffer *out, const char *name)
{
    if (!u8_check((const uint8_t *)name, strlen(name)))
        return buffer_append(out, name, strlen(name));
    for (; *name; name++) {
        uint8_t encoded[2];
        int length = u8_uctomb(encoded, (uint8_t)*name, sizeof encoded);
        buffer_append(out, encoded, (size_t)length);
    }
}

/* Each string that is evaluated has a number of its own, as in "(eval 12)". */
static void decode_perl(ScriptCodeKind kind, const ScriptTexts *texts, ScriptCode *code)
{
    code->is_generated = string_after(texts->source, "(eval ");
    const char *source = code->is_generated ? EVALUATED : texts->source;
    buffer_printf(&code->source, "%s", source);
    if (kind == SCRIPT_FILE)
        return buffer_printf(&code->name, "%s", path_base(source));
    append_perl_name(&code->name, *texts->owner ? texts->owner : "__ANON__");
    buffer_printf(&code->name, "::");
    append_perl_name(&code->name, texts->name);
}

/* From 8.4 a closure's name says where it is written, which may be a path. One that is only bound has Closure for a
 * class. */
static void decode_php(ScriptCodeKind kind, const ScriptTexts *texts, ScriptCode *code)
{
    code->is_generated = string_ends_with(texts->source, "eval()'d code");
    const char *source = code->is_generated ? EVALUATED : texts->source;
    buffer_printf(&code->source, "%s", *source ? source : SOURCE_OF_BUILT_IN);
    if (kind == SCRIPT_FILE)
        return buffer_printf(&code->name, "%s", path_base(source));
    const char *name = strstr(texts->name, "{closure") ? "{closure}" : texts->name;
    bool has_class = *texts->owner && (name == texts->name || !string_equal(texts->owner, "Closure"));
    buffer_printf(&code->name, "%s%s%s", has_class ? texts->owner : "", has_class ? "::" : "", name);
}

/* As Ruby 3.4 writes them: "Shop::Cart#total", "block in Shop.open". A class without a name has its address for one. */
static void decode_ruby(ScriptCodeKind kind, const ScriptTexts *texts, ScriptCode *code)
{
    code->is_generated = string_after(texts->source, "(eval");
    buffer_printf(&code->source, "%s", code->is_generated ? EVALUATED : texts->source);

    const char *base = texts->name;
    for (const char *in; (in = strstr(base, " in "));)
        base = in + strlen(" in ");
    buffer_append(&code->name, texts->name, (size_t)(base - texts->name));
    bool is_method = base[0] != '<' || !string_ends_with(base, ">") || string_equal(base, "<=>");
    if (is_method && *texts->owner && !strstr(texts->owner, "#<"))
        buffer_printf(&code->name, "%s%s", texts->owner, kind == SCRIPT_CLASS_METHOD ? "." : "#");
    buffer_printf(&code->name, "%s", base);
}

/*
 * Ruby's index gives each position its rank: how many entries begin at or before it. The first 54 have theirs in seven
 * bits each. A block of 512 then has the rank at its start, a word that only saves work, and a bit for each position.
 */
#define RANKS_IN_WORD 9
#define RANK_BITS 7
#define HEAD_POSITIONS 54
#define BLOCK_POSITIONS 512
#define ENTRY_BYTES 12

typedef struct RubyIndex {
    uint64_t head[HEAD_POSITIONS / RANKS_IN_WORD];
    struct {
        uint32_t rank;
        uint64_t inner_ranks, bits[BLOCK_POSITIONS / 64];
    } blocks[12];
} RubyIndex;

_Static_assert(sizeof(RubyIndex) <= SCRIPT_INDEX_BYTES, "a record has that much of an index");

/* 0 if it lies past the part that was copied. */
static uint64_t rank_of(const RubyIndex *index, uint32_t position)
{
    if (position < HEAD_POSITIONS)
        return index->head[position / RANKS_IN_WORD] >> position % RANKS_IN_WORD * RANK_BITS & ((1 << RANK_BITS) - 1);
    size_t block = (position - HEAD_POSITIONS) / BLOCK_POSITIONS, bit = (position - HEAD_POSITIONS) % BLOCK_POSITIONS;
    if (block >= COUNT_OF(index->blocks))
        return 0;
    const uint64_t *bits = index->blocks[block].bits;
    uint64_t rank = index->blocks[block].rank + (uint64_t)__builtin_popcountll(bits[bit / 64] << (63 - bit % 64));
    for (size_t i = 0; i < bit / 64; i++)
        rank += (uint64_t)__builtin_popcountll(bits[i]);
    return rank;
}

/*
 * Leaves each position at which the line changes, and the new line, as varints. The index holds
 * anything beyond the sequence's end, so the last entry runs on from its first position.
 */
static void pack_ruby_lines(const ScriptCodeRecord *record, Buffer *out)
{
    if (record->table_bytes < SCRIPT_INDEX_BYTES + ENTRY_BYTES)
        return;
    size_t count = (record->table_bytes - SCRIPT_INDEX_BYTES) / ENTRY_BYTES;
    bool is_cut = record->table_bytes >= sizeof record->table;
    uint32_t line = 0, position = 0;
    for (uint64_t rank = 0; rank < count; position++) {
        rank = count == 1 ? 1 : rank_of((const RubyIndex *)record->table, position);
        uint32_t next_line = 0;
        if (rank == 0 || rank > count || (rank == count && is_cut))
            rank = count;
        else
            memcpy(&next_line, record->table + SCRIPT_INDEX_BYTES + (rank - 1) * ENTRY_BYTES, sizeof next_line);
        if (next_line != line) {
            line = next_line;
            buffer_varint(out, position);
            buffer_varint(out, line);
        }
    }
}

uint32_t ruby_line_of(Cursor lines, uint32_t position)
{
    uint64_t line = 0;
    while (position != RUNTIME_NO_POSITION && cursor_has_more(&lines) && cursor_varint(&lines) <= position)
        line = cursor_varint(&lines);
    return line <= INT32_MAX ? (uint32_t)line : 0;
}

int script_code_decode(const ScriptCodeRecord *record, ScriptCode *ret)
{
    ScriptTexts texts;
    terminate_text(&record->owner, texts.owner);
    terminate_text(&record->name, texts.name);
    terminate_text(&record->source, texts.source);
    if (record->base.runtime == RUNTIME_PERL) {
        decode_perl(record->kind, &texts, ret);
    } else if (record->base.runtime == RUNTIME_PHP) {
        decode_php(record->kind, &texts, ret);
    } else {
        decode_ruby(record->kind, &texts, ret);
        pack_ruby_lines(record, &ret->lines);
    }
    return ret->name.failed || ret->source.failed || ret->lines.failed ? -ENOMEM : 0;
}
