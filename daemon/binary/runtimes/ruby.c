/* CRuby's version, the layout of its objects, and the code of its interpreter. */
#include <stdio.h>

#include "binary/cfi.h"
#include "binary/runtimes/recogniser.h"
#include "bpf/arch.h"
#include "bpf/script_records.h"

/* Ruby has about 100 instructions, and each again for tracing. */
#define LEAST_LABELS 190

enum {
    LOOP,
    VERSION,
    SYMBOL_COUNT
};

#define SINCE_3_2 .thread_context = 48, .body_lines = 112
#define SINCE_3_3 SINCE_3_2, .frame_bytes = 56, .class_naming = RUBY_CLASS_NAME_IN_MEMBER, .class_name = 152

/* From each version's vm_core.h and internal/class.h. Ruby 3.2 keeps a class's name where only its shape leads. */
static const struct {
    const char *version;
    RubyLayout layout;
} layouts[] = {
    {"3.1",
     {.thread_context = 40,
      .frame_bytes = 64,
      .body_lines = 120,
      .first_line_shift = 1,
      .has_length_in_flags = 1,
      .class_naming = RUBY_CLASS_NAME_IN_TABLE,
      .singleton_bit = 12}},
    {"3.2", {SINCE_3_2, .frame_bytes = 64, .class_naming = RUBY_CLASS_HAS_NO_NAME}},
    {"3.3", {SINCE_3_3, .singleton_bit = 12, .class_attached = 128}},
    {"3.4", {SINCE_3_3, .singleton_bit = 13, .class_attached = 128}},
    {"4.0", {SINCE_3_3, .singleton_bit = 13, .class_attached = 136}},
};

typedef struct LabelSearch {
    ARRAY(uint64_t) addresses; /* that the file's data holds, sorted */
    size_t most;
    GElf_Sym function;
} LabelSearch;

static int by_address(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* Linkers leave an address in its relocation, in its place, or in both. */
static int list_addresses(ElfFile *binary, LabelSearch *search)
{
    Cursor relocations = elf_file_section_bytes(binary, ".rela.dyn", NULL);
    while (cursor_has_more(&relocations)) {
        cursor_fixed(&relocations, 8);
        uint64_t type = cursor_fixed(&relocations, 8), addend = cursor_fixed(&relocations, 8);
        if (type == ARCH_RELOCATION_RELATIVE && ARRAY_PUSH(&search->addresses, addend) < 0)
            return -ENOMEM;
    }
    Cursor constants = elf_file_section_bytes(binary, ".data.rel.ro", NULL);
    while (cursor_has_more(&constants))
        if (ARRAY_PUSH(&search->addresses, cursor_fixed(&constants, 8)) < 0)
            return -ENOMEM;
    ARRAY_SORT(&search->addresses, by_address);
    return 0;
}

static int count_labels(void *context, const CfiFunction *function)
{
    LabelSearch *search = context;
    uint64_t size = function->end - function->start;
    size_t first = ARRAY_FIRST_PAST(&search->addresses, address, *address > function->address);
    size_t end = ARRAY_FIRST_PAST(&search->addresses, address, *address >= function->address + size);
    if (end > first + search->most) {
        search->most = end - first;
        search->function = (GElf_Sym){.st_value = function->address, .st_size = size};
    }
    return 0;
}

/* vm_exec_core is static, and so has no symbol once stripped. But a table points to each of its instructions' labels.
 */
static int find_stripped_loop(ElfFile *binary, GElf_Sym *ret)
{
    LabelSearch search = {.most = LEAST_LABELS};
    int r = list_addresses(binary, &search);
    if (r == 0)
        r = cfi_each_function(binary, NULL, count_labels, &search);
    array_release(&search.addresses);
    *ret = search.function;
    return r;
}

static int read_facts(ElfFile *binary, RuntimeFacts *facts)
{
    static const char *const names[SYMBOL_COUNT] = {[LOOP] = "vm_exec_core", [VERSION] = "ruby_api_version"};
    GElf_Sym symbols[SYMBOL_COUNT];
    runtime_find_symbols(binary, names, SYMBOL_COUNT, symbols);
    uint64_t version = runtime_number_at(binary, symbols[VERSION].st_value, 8);
    snprintf(facts->version, sizeof facts->version, "%u.%u", (uint8_t)version, (uint8_t)(version >> 32));

    int r = symbols[LOOP].st_value ? 0 : find_stripped_loop(binary, &symbols[LOOP]);
    if (r < 0 || !symbols[LOOP].st_value)
        return r;
    for (size_t i = 0; i < COUNT_OF(layouts); i++)
        if (string_equal(facts->version, layouts[i].version))
            runtime_set_layout(facts, &layouts[i].layout, sizeof layouts[i].layout);
    return runtime_find_loop(binary, &symbols[LOOP], facts);
}

const Recogniser ruby_recogniser = {.symbol = "ruby_api_version", .read_facts = read_facts};
