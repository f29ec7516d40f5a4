#include "binary/runtimes/recogniser.h"

#include <assert.h>

#include "base/hash.h"
#include "binary/cfi_rules.h"
#include "binary/instructions.h"

void runtime_find_symbols(const ElfFile *binary, const char *const *names, size_t count, GElf_Sym *ret)
{
    static const char *const sections[] = {".dynsym", ".symtab"};
    memset(ret, 0, count * sizeof *ret);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        GElf_Shdr header;
        Elf_Data *data = elf_getdata(elf_file_section(binary, sections[i], &header), NULL);
        GElf_Sym entry;
        for (int number = 0; data && gelf_getsym(data, number, &entry); number++) {
            const char *name = entry.st_shndx ? elf_strptr(binary->elf, header.sh_link, entry.st_name) : NULL;
            for (size_t which = 0; name && which < count; which++)
                if (names[which] && *name == *names[which] && string_equal(name, names[which]))
                    ret[which] = entry;
        }
    }
}

uint64_t runtime_number_at(const ElfFile *binary, uint64_t address, size_t size)
{
    Cursor bytes = address ? elf_file_bytes_at(binary, address) : (Cursor){0};
    return cursor_fixed(&bytes, size);
}

void runtime_find_version(const ElfFile *binary, const char *prefix, RuntimeFacts *facts)
{
    Cursor bytes = elf_file_bytes(binary);
    const uint8_t *found = memmem(bytes.at, (size_t)(bytes.end - bytes.at), prefix, strlen(prefix));
    if (!found)
        return;
    bytes.at = found + strlen(prefix);
    for (size_t i = 0; i + 1 < sizeof facts->version; i++) {
        char next = (char)cursor_fixed(&bytes, 1);
        if (next != '.' && (next < '0' || next > '9'))
            return;
        facts->version[i] = next;
    }
}

uint32_t runtime_symbol_offset(const ElfFile *binary, const GElf_Sym *symbol)
{
    uint32_t offset = 0;
    ARRAY_EACH(load, &binary->loads)
        if (load->p_flags & PF_X && symbol->st_value)
            offset = (uint32_t)(symbol->st_value - load->p_vaddr + load->p_offset);
    return offset;
}

void runtime_set_layout(RuntimeFacts *facts, const void *layout, size_t size)
{
    assert(size <= sizeof facts->layout.bytes);
    memcpy(facts->layout.bytes, layout, size);
    facts->layout.id = (uint16_t)(1 + hash_stable(layout, size, 0) % (RUNTIME_LAYOUT_OF_EACH_PROCESS - 1));
}

typedef struct LoopSearch {
    RuntimeFacts *facts;
    size_t count;
    Instructions instructions; /* of the function, at their file offsets */
    bool starts_in_frame;
} LoopSearch;

static int on_row(void *context, UNUSED uint32_t start, UnwindRule rule)
{
    LoopSearch *search = context;
    search->starts_in_frame = rule.cfa_register != ARCH_SP || rule.cfa_offset != ARCH_CALL_PUSHES_BYTES;
    return -ECANCELED;
}

/* A part that the compiler has moved away has no symbol once stripped. It is jumped into, and starts within a frame. */
static int on_function(void *context, const CfiFunction *function)
{
    LoopSearch *search = context;
    if (search->count == RUNTIME_MAX_LOOP_PARTS || function->start == search->facts->loop[0].start)
        return 0;
    size_t first = ARRAY_FIRST_PAST(&search->instructions, each, each->target >= function->start);
    if (first == search->instructions.count || search->instructions.items[first].target >= function->end)
        return 0;
    search->starts_in_frame = false;
    cfi_rules_run(function, on_row, search);
    if (search->starts_in_frame)
        search->facts->loop[search->count++] = (RuntimeRange){function->start, function->end};
    return 0;
}

static int by_target(const void *left, const void *right)
{
    return COMPARE(((const Instruction *)left)->target, ((const Instruction *)right)->target);
}

int runtime_find_loop(ElfFile *binary, const GElf_Sym *symbol, RuntimeFacts *facts)
{
    RuntimeRange *whole = facts->loop;
    if (!elf_file_code_range(binary, symbol->st_value, symbol->st_size, &whole->start, &whole->end))
        return 0;
    LoopSearch search = {facts, 1, {0}, false};
    Cursor code = elf_file_bytes_at(binary, symbol->st_value);
    int r = instructions_decode(cursor_take(&code, symbol->st_size), whole->start, &search.instructions);
    ARRAY_EACH(each, &search.instructions)
        if (each->flow != FLOW_JUMP || (each->target >= whole->start && each->target < whole->end))
            each->target = 0;
    ARRAY_SORT(&search.instructions, by_target);
    if (r != -ENOMEM)
        r = cfi_each_function(binary, NULL, on_function, &search);
    array_release(&search.instructions);
    return r;
}
