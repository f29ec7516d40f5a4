/*
 * compare_unwinders CAPTURE: unwinds each saved state in a capture with profd's tables and step function, and again
 * with libdw, which shares none of that code, and prints as JSON how they compare, and how BPF's walk does. The capture
 * is one made with --unwind both.
 */
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <inttypes.h>

#include "base/io.h"
#include "binary/table_writer.h"
#include "decode/event_check.h"
#include "decode/unwinder.h"
#include "process/process_table.h"

typedef struct Loaded {
    char *path;
    UnwindTable *table;
    ElfFile *elf;
} Loaded;

typedef struct Comparison {
    CodeResolver resolver;
    ProcessTable processes;
    ARRAY(Loaded) files;
    char vdso_path[32];

    const SampleRecord *sample;
    const AddressSpace *space;
    ARRAY(uint64_t) ours, theirs;
    Dwfl *dwfl;
    AddressSpace *dwfl_space;
    uint64_t samples, identical, ours_longer, different, frames;
    uint64_t walked, walked_differently;
} Comparison;

static const char *path_of(const Comparison *comparison, const Mapping *mapping)
{
    return string_equal(mapping->path, "[vdso]") ? comparison->vdso_path : mapping->path;
}

static const Loaded *load(Comparison *comparison, const char *path)
{
    ARRAY_EACH(file, &comparison->files)
        if (string_equal(file->path, path))
            return file;

    Loaded file = {.path = strdup(path)};
    SCOPED(buffer_release) Buffer table = {0};
    Error error;
    int fd = open(path, O_RDONLY);
    if (fd >= 0 && elf_file_open(fd, &file.elf, &error) == 0 && table_write(file.elf, NULL, &table, &error) == 0)
        unwind_table_open(io_memory_file(table.bytes, table.size), &file.table);
    if (ARRAY_PUSH(&comparison->files, file) < 0)
        abort();
    return &comparison->files.items[comparison->files.count - 1];
}

static Code resolve(CodeResolver *resolver, uint64_t address)
{
    Comparison *comparison = CONTAINER_OF(resolver, Comparison, resolver);
    const Mapping *mapping = address_space_find(comparison->space, address);
    if (!mapping || ARRAY_PUSH(&comparison->ours, address) < 0)
        return (Code){.state = CODE_UNMAPPED};
    const UnwindTable *table = load(comparison, path_of(comparison, mapping))->table;
    return (Code){
        table ? CODE_HAS_TABLE : CODE_GENERATED, {NULL, (uint32_t)(address - mapping->start + mapping->offset)}, table};
}

static pid_t next_thread(UNUSED Dwfl *dwfl, void *context, void **thread_context)
{
    return EXCHANGE(*thread_context, context) ? 0 : 1;
}

static bool read_memory(UNUSED Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *value, void *context)
{
    const SampleRecord *sample = ((const Comparison *)context)->sample;
    uint64_t at = address - sample->stack_address;
    if (at > (uint64_t)sample->page_count * SAMPLE_PAGE_SIZE - sizeof *value ||
        !(sample->pages_present >> (at / SAMPLE_PAGE_SIZE) & 1))
        return false;
    memcpy(value, sample_stack(sample) + at, sizeof *value);
    return true;
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
    Dwarf_Word registers[ARCH_REGISTER_COUNT];
    memcpy(registers, ((const Comparison *)context)->sample->state.registers, sizeof registers);
    return dwfl_thread_state_registers(thread, 0, ARCH_REGISTER_COUNT, registers);
}

static int on_frame(Dwfl_Frame *frame, void *context)
{
    Comparison *comparison = context;
    Dwarf_Addr pc;
    bool is_exact;
    if (!dwfl_frame_pc(frame, &pc, &is_exact) || comparison->theirs.count == UNWIND_MAX_FRAMES ||
        !address_space_find(comparison->space, pc - !is_exact) || ARRAY_PUSH(&comparison->theirs, pc - !is_exact) < 0)
        return DWARF_CB_ABORT;

    /* Without unwind data libdw guesses, and is no longer a reference. */
    Dwarf_Addr bias;
    AUTO(free) Dwarf_Frame *rule = NULL;
    Dwarf_CFI *cfi = dwfl_module_eh_cfi(dwfl_addrmodule(comparison->dwfl, pc - !is_exact), &bias);
    return cfi && dwarf_cfi_addrframe(cfi, pc - !is_exact - bias, &rule) == 0 ? DWARF_CB_OK : DWARF_CB_ABORT;
}

static int no_debug_file(UNUSED Dwfl_Module *module, UNUSED void **data, UNUSED const char *name,
                         UNUSED Dwarf_Addr base, UNUSED const char *file, UNUSED const char *link, UNUSED GElf_Word crc,
                         UNUSED char **path)
{
    return -1;
}

static void attach_libdw(Comparison *comparison, AddressSpace *space)
{
    static const Dwfl_Callbacks files = {.find_debuginfo = no_debug_file};
    static const Dwfl_Thread_Callbacks thread = {
        .next_thread = next_thread, .memory_read = read_memory, .set_initial_registers = set_registers};
    dwfl_end(comparison->dwfl);
    address_space_unref(EXCHANGE(comparison->dwfl_space, address_space_ref(space)));
    comparison->dwfl = dwfl_begin(&files);
    ARRAY_EACH(region, &space->regions) {
        const Mapping *mapping = region->mapping;
        const Loaded *file = load(comparison, path_of(comparison, mapping));
        if (!file->elf)
            continue;
        ARRAY_EACH(segment, &file->elf->loads)
            if (segment->p_flags & PF_X)
                dwfl_report_elf(comparison->dwfl, file->path, file->path, -1,
                                mapping->start - mapping->offset + segment->p_offset - segment->p_vaddr, true);
    }
    dwfl_report_end(comparison->dwfl, NULL, NULL);
    dwfl_attach_state(comparison->dwfl, NULL, 1, &thread, comparison);
}

/* Where both reach the root they are the same. Otherwise the shorter is the start of the longer. */
static void compare_walk(Comparison *comparison, const SampleRecord *sample, UnwindOutcome outcome)
{
    size_t copied = comparison->ours.count, walked = sample->walked_frames, same = 0;
    while (same < copied && same < walked &&
           comparison->ours.items[same] == unwind_frame_address(sample_walked_frames(sample)[same]))
        same++;
    bool is_whole = sample->flags & SAMPLE_WALKED_WHOLE;
    bool agrees = (same == walked && (is_whole ? same == copied && outcome == UNWOUND_WHOLE : same < copied)) ||
                  (same == copied && outcome == UNWOUND_PAST_COPY) || same == UNWIND_MAX_FRAMES;
    comparison->walked += is_whole && agrees;
    comparison->walked_differently += walked && !agrees;
    if (walked && !agrees)
        fprintf(stderr, "frame %zu differs, of %zu (%s) against BPF's %zu\n", same, copied,
                unwind_outcome_name(outcome), walked);
}

static void compare(Comparison *comparison, const SampleRecord *sample)
{
    static Stack stack;
    const Process *process = process_table_match(&comparison->processes, sample);
    if (!(sample->flags & SAMPLE_USER) || !process || process->space->origin)
        return;
    comparison->sample = sample;
    comparison->space = process->space;
    comparison->ours.count = comparison->theirs.count = stack.count = 0;
    UnwindOutcome outcome = unwind_sample(sample, &comparison->resolver, &stack);
    compare_walk(comparison, sample, outcome);
    if (process->space != comparison->dwfl_space)
        attach_libdw(comparison, process->space);
    dwfl_getthread_frames(comparison->dwfl, 1, on_frame, comparison);

    /* In a system call, profd names the first frame by the calling instruction. */
    size_t ours = comparison->ours.count, theirs = comparison->theirs.count, same = ours && theirs;
    while (same < ours && same < theirs && comparison->ours.items[same] == comparison->theirs.items[same])
        same++;
    comparison->samples++;
    comparison->frames += same;
    comparison->identical += same == theirs && same == ours;
    comparison->ours_longer += same == theirs && same < ours;
    if (same < theirs) {
        comparison->different++;
        fprintf(stderr, "frame %zu differs, of %zu (%s) against libdw's %zu, from %#llx in %s\n", same, ours,
                unwind_outcome_name(outcome), theirs, sample->state.registers[ARCH_PC], sample->process_name);
    }
}

int main(int argc, char **argv)
{
    const size_t magic_bytes = 16;
    const void *bytes;
    size_t size;
    if (argc != 2 || io_map_file(open(argv[1], O_RDONLY), &bytes, &size) < 0)
        return 2;

    static Comparison comparison = {.resolver.resolve = resolve};
    comparison.processes = PROCESS_TABLE_EMPTY;
    for (size_t at = magic_bytes; at < size;) {
        const Event *event = (const void *)((const char *)bytes + at);
        const ImageEvent *image = (const void *)event;
        if (!event_is_valid(event, size - at))
            return 1;
        if (event->kind == EVENT_SAMPLE)
            compare(&comparison, (const void *)event);
        else if (event->kind == EVENT_IMAGE && image->image == IMAGE_VDSO)
            snprintf(comparison.vdso_path, sizeof comparison.vdso_path, "/proc/self/fd/%d",
                     io_memory_file(image + 1, image->content_bytes));
        else
            process_table_apply(&comparison.processes, event);
        at += event->size;
    }
    printf("{\"samples\": %" PRIu64 ", \"frames\": %" PRIu64 ", \"identical\": %" PRIu64 ", \"ours_longer\": %" PRIu64
           ", \"different\": %" PRIu64 ", \"walked\": %" PRIu64 ", \"walked_differently\": %" PRIu64 "}\n",
           comparison.samples, comparison.frames, comparison.identical, comparison.ours_longer, comparison.different,
           comparison.walked, comparison.walked_differently);
    return 0;
}
