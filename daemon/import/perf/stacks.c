#include "import/perf/stacks.h"

#include "decode/skid.h"
#include <inttypes.h>
#include <stdio.h>

/* The kernel's default limit on a call chain. */
#define CHAIN_MAX_FRAMES 127

#define MAX_BARE_ADDRESSES 4096

static ImportedFile *imported(CodeFile *file)
{
    return CONTAINER_OF(file, ImportedFile, file);
}

static Frame user_frame(const PerfStacks *stacks, uint64_t address)
{
    const Mapping *mapping = stacks->space ? address_space_find(stacks->space, address) : NULL;
    if (!mapping)
        return (Frame){stacks->unknown, FRAME_NO_OFFSET};
    ImportedFile *file = stacks->kernel->import->files.all.items[mapping->inode.inode];
    uint64_t offset = address - mapping->start + mapping->offset;
    /* Old kernels give the vDSO its address for an offset. */
    offset = *file->file.path == '[' ? address - mapping->start : offset;
    return (Frame){&file->file, file->is_binary ? (uint32_t)MINIMUM(offset, FRAME_NO_OFFSET) : FRAME_NO_OFFSET};
}

static Code resolve(CodeResolver *resolver, uint64_t address)
{
    PerfStacks *stacks = CONTAINER_OF(resolver, PerfStacks, resolver);
    CodeFiles *files = &stacks->kernel->import->files;
    Frame frame = user_frame(stacks, address);
    if (!imported(frame.file)->is_binary)
        return (Code){frame.file == stacks->unknown ? CODE_UNMAPPED : CODE_GENERATED, frame, NULL};
    if (*frame.file->path == '[')
        files->is_of_this_kernel = perf_kernel_is_running(stacks->kernel);
    const UnwindTable *table = code_files_table(files, imported(frame.file));
    return (Code){table ? CODE_HAS_TABLE : CODE_UNAVAILABLE, frame, table};
}

int perf_stacks_init(PerfStacks *stacks, PerfKernel *kernel)
{
    CodeFiles *files = &kernel->import->files;
    ImportedFile *unknown = code_files_add(files, FILE_USER, "[unknown]", "", 0, NULL);
    ImportedFile *truncated = code_files_add(files, FILE_MARKER, MARKER_TRUNCATED, "", 0, NULL);
    ImportedFile *guest = code_files_add(files, FILE_USER, "[guest]", "", 0, NULL);
    if (!unknown || !truncated || !guest)
        return -ENOMEM;
    stacks->resolver.resolve = resolve;
    stacks->kernel = kernel;
    stacks->unknown = &unknown->file;
    stacks->truncated = &truncated->file;
    stacks->guest = &guest->file;
    return 0;
}

static Frame frame_in(PerfStacks *stacks, uint64_t context, uint64_t address)
{
    if (context == (uint64_t)PERF_CONTEXT_USER)
        return user_frame(stacks, address);
    Frame frame = context == (uint64_t)PERF_CONTEXT_KERNEL ? perf_kernel_frame(stacks->kernel, address) : (Frame){0};
    return frame.file ? frame : (Frame){stacks->guest, FRAME_NO_OFFSET};
}

static void push(Stack *stack, Frame frame)
{
    const Frame *last = stack->count ? &stack->frames[stack->count - 1] : NULL;
    if (!last || last->file != frame.file || frame.offset != FRAME_NO_OFFSET)
        stack_push(stack, frame.file, frame.offset);
}

typedef struct CallChain {
    bool has_any, has_user, is_cut;
} CallChain;

/* A chain of frame pointers that leaves the code has gone astray, and what follows would be invented. */
static CallChain push_chain(PerfStacks *stacks, Cursor addresses, uint64_t context)
{
    CallChain chain = {0};
    bool is_caller = false;
    for (size_t count = 0; cursor_has_more(&addresses) && !chain.is_cut; addresses.at += sizeof(uint64_t)) {
        uint64_t address;
        memcpy(&address, addresses.at, sizeof address);
        if (address >= (uint64_t)PERF_CONTEXT_MAX) {
            context = address;
            is_caller = false;
            continue;
        }
        Frame frame = frame_in(stacks, context, address - is_caller);
        chain.is_cut = (is_caller && frame.file == stacks->unknown) ||
                       (++count == CHAIN_MAX_FRAMES && addresses.end - addresses.at == sizeof address);
        if (!is_caller || frame.file != stacks->unknown)
            push(&stacks->stack, frame);
        chain.has_user |= context == (uint64_t)PERF_CONTEXT_USER;
        chain.has_any = true;
        is_caller = true;
    }
    return chain;
}

/* Returns whether it has reached the root. */
static bool push_copy(PerfStacks *stacks, const PerfSample *sample, bool is_in_kernel)
{
    UnwindState state = {0};
    Cursor registers = sample->registers;
    for (uint64_t mask = sample->event->attributes.sample_regs_user; mask; mask &= mask - 1) {
        uint64_t value = cursor_fixed(&registers, 8);
        int number = arch_register_of_perf((unsigned)__builtin_ctzll(mask));
        if (number >= 0) {
            state.registers[number] = value;
            state.known |= ARCH_REGISTER_BIT(number);
        }
    }
    const char *architecture = stacks->kernel->header->architecture.text;
    if (sample->register_abi != PERF_SAMPLE_REGS_ABI_64 || (*architecture && !string_equal(architecture, ARCH_UNAME)) ||
        !(state.known >> ARCH_PC & 1) || !(state.known >> ARCH_SP & 1)) {
        import_note(stacks->kernel->import, "only the stack copies of 64-bit " ARCH_NAME " programs can be unwound");
        return false;
    }
    state.interrupted = !is_in_kernel || !arch_state_is_after_system_call(state.registers);
    return unwind_bytes(&state, sample->stack, &stacks->resolver, &stacks->stack) == UNWOUND_WHOLE;
}

static bool has_branch_calls(const PerfSample *sample)
{
    const struct perf_event_attr *attributes = &sample->event->attributes;
    return attributes->sample_type & PERF_SAMPLE_BRANCH_STACK &&
           attributes->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK;
}

/* A chain up to its first address in user code. The rest follows frame pointers, which such programs lack. */
static Cursor without_user_callers(Cursor chain)
{
    Cursor rest = chain;
    while (cursor_has_more(&rest)) {
        if (cursor_fixed(&rest, sizeof(uint64_t)) != (uint64_t)PERF_CONTEXT_USER)
            continue;
        cursor_fixed(&rest, sizeof(uint64_t));
        if (!rest.failed)
            chain.end = rest.at;
        break;
    }
    return chain;
}

static bool is_first_function(PerfStacks *stacks, uint64_t address)
{
    Code code = resolve(&stacks->resolver, address);
    if (code.state != CODE_HAS_TABLE)
        return false;
    UnwindRule rule = unwind_table_find(code.table, code.frame.offset);
    return rule.kind == UNWIND_ROOT || rule.kind == UNWIND_ENTRY;
}

/*
 * With --call-graph lbr, the branch stack has the calls that have not returned. The CPU keeps only 8 to 32, and does
 * not bring back those that a deeper stack once pushed out. So the stack is whole, which this returns, only if it is
 * seen to reach the thread's first function.
 */
static bool push_branch_calls(PerfStacks *stacks, Cursor branches, bool has_leaf)
{
    uint64_t outermost = 0;
    while (cursor_has_more(&branches)) {
        uint64_t from = cursor_fixed(&branches, sizeof(uint64_t));
        uint64_t to = cursor_fixed(&branches, sizeof(uint64_t));
        cursor_take(&branches, sizeof(uint64_t));
        if (!has_leaf)
            push(&stacks->stack, user_frame(stacks, to));
        has_leaf = true;

        Frame caller = user_frame(stacks, from);
        if (caller.file == stacks->unknown)
            return false;
        push(&stacks->stack, caller);
        outermost = from;
    }
    return outermost && is_first_function(stacks, outermost);
}

/* A precise sample is about a single instruction, so one in code without a file is known by its address. */
static Frame exact_frame(PerfStacks *stacks, uint64_t context, uint64_t address, bool is_precise)
{
    Frame frame = frame_in(stacks, context, address);
    if (!is_precise || frame.offset != FRAME_NO_OFFSET || context != (uint64_t)PERF_CONTEXT_USER)
        return frame;
    char name[32];
    CodeFiles *files = &stacks->kernel->import->files;
    size_t before = files->all.count;
    snprintf(name, sizeof name, "0x%" PRIx64, address);
    ImportedFile *bare =
        stacks->bare_addresses < MAX_BARE_ADDRESSES ? code_files_add(files, FILE_USER, name, "", 0, NULL) : NULL;
    stacks->bare_addresses += files->all.count - before;
    return bare ? (Frame){&bare->file, FRAME_NO_OFFSET} : frame;
}

static uint64_t context_of(uint16_t misc)
{
    uint16_t mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (mode == PERF_RECORD_MISC_KERNEL)
        return (uint64_t)PERF_CONTEXT_KERNEL;
    return mode <= PERF_RECORD_MISC_USER ? (uint64_t)PERF_CONTEXT_USER : (uint64_t)PERF_CONTEXT_GUEST;
}

void perf_stacks_make(PerfStacks *stacks, const AddressSpace *space, const PerfSample *sample, uint16_t misc,
                      bool is_precise)
{
    Stack *stack = &stacks->stack;
    uint64_t context = context_of(misc);
    stacks->space = space;
    stack->count = 0;
    Frame exact = exact_frame(stacks, context, sample->address, is_precise);
    bool uses_branches = has_branch_calls(sample);
    CallChain chain = push_chain(stacks, uses_branches ? without_user_callers(sample->chain) : sample->chain, context);
    bool has_copy = sample->register_abi && !chain.has_user && !chain.is_cut && !uses_branches;
    if (!stack->count && (!has_copy || context != (uint64_t)PERF_CONTEXT_USER))
        push(stack, exact);
    stacks->has_chains |= chain.has_user && !uses_branches;
    stacks->has_branch_calls |= uses_branches;

    /* A task without mappings or user registers is one of the kernel's own. */
    bool is_whole = chain.has_user || (chain.has_any && !space);
    if (uses_branches && !chain.is_cut && (space || chain.has_user))
        is_whole =
            push_branch_calls(stacks, sample->branches, chain.has_user || context == (uint64_t)PERF_CONTEXT_USER);
    size_t kernel_frames = stack->count;
    if (has_copy) {
        is_whole = push_copy(stacks, sample, context != (uint64_t)PERF_CONTEXT_USER);
        if (!is_whole && is_precise)
            stack->count = kernel_frames;
    }
    if (!stack->count)
        push(stack, exact);
    if (!is_whole || chain.is_cut)
        stack_push(stack, stacks->truncated, FRAME_NO_OFFSET);

    if (stack->frames[0].file != exact.file || stack->frames[0].offset != exact.offset) {
        code_files_name(&stacks->kernel->import->files, imported(exact.file), NAMES_SYMBOLS);
        stack_move_leaf(stack, exact, stacks->truncated);
    }
}
