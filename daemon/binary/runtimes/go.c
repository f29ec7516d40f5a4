/* Where a Go program keeps a goroutine's pprof labels. One that never sets any does not count as a runtime. */
#include "binary/go/pclntab.h"
#include "binary/runtimes/recogniser.h"
#include "bpf/go_records.h"

#define SETTER "runtime/pprof.runtime_setProfLabel"
#define FIRST_MINOR_WITH_LIST 24
#define BUILD_INFO_VERSION_AT 33

/* The labels come late in a goroutine, and the other members that the setter uses come early. */
#define LEAST_OFFSET 256
#define MOST_OFFSET 1024

/* The offset in a load or a store of a word that is relative to the goroutine's register, or else 0. */
static uint64_t offset_in_instruction(uint16_t machine, Cursor code)
{
    if (machine == EM_AARCH64) {
        uint64_t word = cursor_fixed(&code, 4);
        return (word & 0xff8003e0) == 0xf9000380 ? (word >> 10 & 0xfff) * 8 : 0;
    }
    uint64_t head = cursor_fixed(&code, 3);
    return (head & 0xc7fdff) == 0x868949 ? cursor_fixed(&code, 4) : 0;
}

static uint16_t find_labels(const ElfFile *binary, const GoFunction *setter)
{
    Cursor file = elf_file_bytes(binary);
    cursor_take(&file, setter->start);
    Cursor code = cursor_take(&file, setter->end - setter->start);
    for (; cursor_has_more(&code); cursor_take(&code, binary->header.e_machine == EM_AARCH64 ? 4 : 1)) {
        uint64_t offset = offset_in_instruction(binary->header.e_machine, code);
        if (offset >= LEAST_OFFSET && offset < MOST_OFFSET)
            return (uint16_t)offset;
    }
    return 0;
}

/* 0 for a version that is no release. */
static unsigned read_minor(ElfFile *binary)
{
    char text[sizeof "go1.999"] = "";
    Cursor info = elf_file_section_bytes(binary, ".go.buildinfo", NULL);
    cursor_take(&info, BUILD_INFO_VERSION_AT);
    for (size_t i = 0; i + 1 < sizeof text; i++)
        text[i] = (char)cursor_fixed(&info, 1);
    return (unsigned)strtoul(string_after(text, "go1.") ?: "0", NULL, 10);
}

static int read_facts(ElfFile *binary, RuntimeFacts *facts)
{
    GoTable table;
    GoFunction function;
    unsigned minor = read_minor(binary);
    GoLayout layout = {.has_list = minor >= FIRST_MINOR_WITH_LIST};
    go_table_open(binary, &table);
    for (uint32_t i = 0; minor && i < table.function_count && !layout.goroutine_labels; i++)
        if (go_table_function(&table, i, &function) && string_equal(function.name, SETTER))
            layout.goroutine_labels = find_labels(binary, &function);
    if (layout.goroutine_labels)
        runtime_set_layout(facts, &layout, sizeof layout);
    else
        facts->kind = RUNTIME_NONE;
    return 0;
}

const Recogniser go_recogniser = {.read_facts = read_facts, .section = ".go.buildinfo"};
