#include "process/resolver.h"

#include <assert.h>
#include <limits.h>
#include <stdio.h>

#include "decode/hook_frames.h"
#include "process/labeler.h"

#define ANSWER_TIMEOUT_NS (10 * NS_PER_S)
#define RETRY_MISSING_NS (2 * NS_PER_S)
#define KEEP_INODE_NS (5 * NS_PER_MINUTE)
#define MAX_INODES 16384

/* What is known of one inode. Its content was `id` from `from_ns` to `until_ns`; later it has to be checked again. */
typedef struct Inode {
    InodeKey key;
    FileId id;
    FileFinding finding;
    uint64_t version, from_ns, until_ns;
    uint64_t missing_for_ns, missing_ns; /* the last mapping that it was not found for, and when */
    uint64_t asked_ns;
    bool is_asked;
    Tenant tenant; /* who asked last */
} Inode;

static void hold(Binary **place, Binary *binary)
{
    if (binary)
        binary->file.references++;
    if (*place)
        (*place)->file.references--;
    *place = binary;
}

int resolver_init(Resolver *resolver)
{
    static const struct {
        FileKind kind;
        const char *name;
    } stand_ins[STAND_IN_COUNT] = {
        [STAND_IN_GENERATED] = {FILE_USER, "[anon]"},  [STAND_IN_UNMAPPED] = {FILE_USER, "[unknown]"},
        [STAND_IN_KERNEL] = {FILE_KERNEL, "[kernel]"}, [STAND_IN_TRUNCATED] = {FILE_MARKER, MARKER_TRUNCATED},
        [STAND_IN_EXEC] = {FILE_MARKER, MARKER_EXEC},  [STAND_IN_EXIT] = {FILE_MARKER, MARKER_EXIT},
    };
    resolver->inodes = MAP_KEYED_BY(InodeKey);
    for (size_t i = 0; i < STAND_IN_COUNT; i++) {
        Binary *binary = binaries_named(resolver->binaries, stand_ins[i].kind, stand_ins[i].name);
        if (!binary)
            return -ENOMEM;
        binary->file.references++;
        resolver->stand_ins[i] = &binary->file;
    }
    return 0;
}

void resolver_release(Resolver *resolver)
{
    MAP_EACH(Inode, inode, &resolver->inodes)
        free(inode);
    map_release(&resolver->inodes);
    for (size_t i = 0; i < STAND_IN_COUNT; i++)
        if (resolver->stand_ins[i])
            TAKE(resolver->stand_ins[i])->references--;
    for (size_t i = 0; i < IMAGE_KIND_COUNT; i++)
        hold(&resolver->images[i], NULL);
}

static bool drop_if_unused(void *object, void *context)
{
    Inode *inode = object;
    const Resolver *resolver = context;
    bool is_crowded = resolver->inodes.count > MAX_INODES / 2 && !inode->is_asked;
    if (!is_crowded && resolver->now_ns < inode->asked_ns + KEEP_INODE_NS)
        return false;
    free(inode);
    return true;
}

void resolver_sweep(Resolver *resolver)
{
    map_filter(&resolver->inodes, drop_if_unused, resolver);
}

static Inode *inode_for(Resolver *resolver, const InodeKey *key)
{
    Inode *known = map_get(&resolver->inodes, key);
    if (known || resolver->inodes.count >= MAX_INODES)
        return known;
    AUTO(free) Inode *inode = malloc(sizeof *inode);
    if (!inode)
        return NULL;
    *inode = (Inode){.key = *key, .asked_ns = resolver->now_ns};
    return map_put(&resolver->inodes, inode) < 0 ? NULL : TAKE(inode);
}

void resolver_apply_file(Resolver *resolver, const FileEvent *event, int fd)
{
    Inode *inode = inode_for(resolver, &event->inode);
    BinarySource source = {.id = event->id, .path = event->path, .task = event->pid, .is_urgent = resolver->is_urgent};
    if (inode)
        source.tenant = inode->tenant;
    bool found = event->finding == FILE_NOT_ELF;
    if (event->finding == FILE_ELF)
        found = binaries_add(resolver->binaries, &source, TAKE_FD(fd));
    fd_close(&fd);

    if (!inode)
        return;
    inode->is_asked = false;
    if (!found) {
        if (log_limit_allows(&resolver->log_limit))
            log_debug("stacks of process %u end in %s for now: %s", inode->tenant.pid, event->path,
                      event->finding == FILE_ELF ? "too many other files are being read"
                                                 : "the file is gone, has been replaced, or cannot be read");
        inode->missing_for_ns = event->mapped_ns;
        inode->missing_ns = resolver->now_ns;
        return;
    }
    bool is_unchanged = inode->finding == event->finding && inode->version == event->version;
    inode->from_ns = is_unchanged ? MINIMUM(inode->from_ns, event->mapped_ns) : event->mapped_ns;
    inode->until_ns = event->header.time_ns;
    inode->finding = event->finding;
    inode->version = event->version;
    inode->id = event->id;
}

void resolver_apply_image(Resolver *resolver, const ImageEvent *event, int fd)
{
    Binary *binary = NULL;
    if (!event->id.hash)
        fd_close(&fd);
    else if (event->image == IMAGE_VDSO)
        binary = binaries_add(resolver->binaries, &(BinarySource){.id = event->id, .path = "[vdso]"}, fd);
    else
        binary = binaries_add_kernel(resolver->binaries, &event->id, event->image == IMAGE_KERNEL_LOADED, fd);
    hold(&resolver->images[event->image], binary);
}

static Tenant tenant_of(const SampleRecord *sample, uint32_t pid, uint64_t device)
{
    return (Tenant){.pid = pid, .uid = sample->uid, .service = labeler_service_key(sample), .device = device};
}

/* Asks for the mapping's file unless that is under way. False if there will be no answer. */
static bool ask_for_file(const Lookup *lookup, const Mapping *mapping, Inode *inode)
{
    Resolver *resolver = lookup->resolver;
    if (inode->is_asked && resolver->now_ns < inode->asked_ns + ANSWER_TIMEOUT_NS)
        return true;

    const Binary *known = inode->finding == FILE_ELF ? binaries_get(resolver->binaries, &inode->id) : NULL;
    FileRequest request = {
        .inode = mapping->inode,
        .start = mapping->start,
        .end = mapping->end,
        .mapped_ns = mapping->time_ns,
        .tasks = {lookup->sample->tid, lookup->sample->pid},
        .known_version = known ? inode->version : 0,
        .known_id = inode->id,
        .needs_descriptor = known && binary_wants_file(known, resolver->is_urgent),
    };
    const Process *process = process_table_get(resolver->processes, lookup->sample->pid);
    for (size_t count = 2, steps = 0; process && count < LOCATE_MAX_TASKS && steps < 32; steps++) {
        process = process_table_get(resolver->processes, process->parent_pid);
        if (process && !process->ended_ns)
            request.tasks[count++] = process->pid;
    }

    Host *host = resolver->host;
    inode->tenant = tenant_of(lookup->sample, lookup->sample->pid, mapping->inode.device);
    inode->is_asked = !host || host->inquire(host, locate_file_inquiry(inode->tenant, &request, mapping->path));
    inode->asked_ns = resolver->now_ns;
    return inode->is_asked;
}

static CodeFile *file_known_for(Resolver *resolver, const Mapping *mapping, const Inode *inode)
{
    if (inode->finding == FILE_MISSING || mapping->time_ns < inode->from_ns || mapping->time_ns > inode->until_ns)
        return NULL;
    if (inode->finding == FILE_NOT_ELF)
        return resolver->stand_ins[STAND_IN_GENERATED];
    Binary *binary = binaries_get(resolver->binaries, &inode->id);
    return binary ? &binary->file : NULL;
}

/* Sets the mapping's file if it can. Otherwise returns whether that is worth waiting for. */
static bool identify(const Lookup *lookup, Mapping *mapping)
{
    Resolver *resolver = lookup->resolver;
    Inode *inode = NULL;
    if (string_equal(mapping->path, "[vdso]"))
        mapping->file = resolver->images[IMAGE_VDSO] ? &resolver->images[IMAGE_VDSO]->file : NULL;
    else if (!mapping->inode.inode)
        mapping->file = resolver->stand_ins[STAND_IN_GENERATED];
    else
        inode = inode_for(resolver, &mapping->inode);
    if (inode)
        mapping->file = file_known_for(resolver, mapping, inode);
    if (mapping->file)
        mapping->file->references++;
    mapping->is_generated = mapping->file == resolver->stand_ins[STAND_IN_GENERATED];
    if (mapping->file || !inode)
        return false;

    if (inode->missing_for_ns == mapping->time_ns)
        mapping->missing_ns = inode->missing_ns;
    /* Only a later sample tries again: the process that has the mapping now may be another. */
    if (mapping->missing_ns && lookup->sample->header.time_ns < mapping->missing_ns + RETRY_MISSING_NS)
        return false;
    return ask_for_file(lookup, mapping, inode);
}

/* Counts the sample for the binary, and reopens the file once that has earned it more work. */
static void count_hit(const Lookup *lookup, const Mapping *mapping, Binary *binary)
{
    Resolver *resolver = lookup->resolver;
    if (binary->last_hit == lookup->sample->header.time_ns)
        return;
    binary->last_hit = lookup->sample->header.time_ns;
    binary->sampled_ns += lookup->sample->weight_ns;
    if (!mapping->inode.inode || !binary_wants_file(binary, resolver->is_urgent))
        return;
    Inode *inode = inode_for(resolver, &mapping->inode);
    if (inode && (!inode->missing_ns || resolver->now_ns >= inode->missing_ns + RETRY_MISSING_NS))
        ask_for_file(lookup, mapping, inode);
}

static Code code_without_file(Resolver *resolver, const Mapping *mapping, uint32_t offset)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s", (int)mapped_path_length(mapping->path), mapping->path);
    Binary *named = binaries_named(resolver->binaries, FILE_USER, path);
    Frame unknown = {resolver->stand_ins[STAND_IN_UNMAPPED], FRAME_NO_OFFSET};
    return (Code){.state = CODE_UNAVAILABLE, .frame = named ? (Frame){&named->file, offset} : unknown};
}

static Code code_in_mapping(const Lookup *lookup, Mapping *mapping, uint64_t address)
{
    Resolver *resolver = lookup->resolver;
    uint32_t offset = (uint32_t)MINIMUM(address - mapping->start + mapping->offset, FRAME_NO_OFFSET);
    if (!mapping->file && identify(lookup, mapping) && !lookup->must_finish)
        return (Code){.state = CODE_WAITING};
    if (!mapping->file)
        return code_without_file(resolver, mapping, offset);
    if (mapping->is_generated)
        return (Code){.state = CODE_GENERATED, .frame = {mapping->file, FRAME_NO_OFFSET}};

    Binary *binary = CONTAINER_OF(mapping->file, Binary, file);
    if (binary->table_pending && !lookup->must_finish)
        return (Code){.state = CODE_WAITING};
    count_hit(lookup, mapping, binary);
    return (Code){binary->table ? CODE_HAS_TABLE : CODE_UNAVAILABLE, {mapping->file, offset}, binary->table};
}

/* Has the origin scanned through the sampled process, or else through its founder. False if neither can be. */
static bool await_origin(Lookup *lookup, Origin *origin)
{
    Resolver *resolver = lookup->resolver;
    assert(origin->state != ORIGIN_SCANNED);
    if (origin->state == ORIGIN_SCANNING && resolver->now_ns < origin->scanning_since_ns + ANSWER_TIMEOUT_NS)
        return true;
    while (lookup->scans_tried < 2) {
        bool is_own = lookup->scans_tried == 0;
        lookup->scans_tried++;
        uint32_t pid = is_own ? lookup->sample->pid : origin->founder;
        const Process *process = process_table_get(resolver->processes, pid);
        if (!process || process->space->origin != origin || process->ended_ns ||
            (!is_own && pid == lookup->sample->pid))
            continue;
        Host *host = resolver->host;
        uint32_t tid = is_own ? lookup->sample->tid : pid;
        if (host && !host->inquire(host, locate_maps_inquiry(tenant_of(lookup->sample, pid, 0), tid)))
            return false;
        origin->state = ORIGIN_SCANNING;
        origin->scanning_pid = pid;
        origin->scanning_since_ns = resolver->now_ns;
        return true;
    }
    return false;
}

static Code resolve(CodeResolver *code, uint64_t address)
{
    Lookup *lookup = CONTAINER_OF(code, Lookup, code);
    Mapping *mapping = lookup->space ? address_space_find(lookup->space, address) : NULL;
    if (mapping)
        return code_in_mapping(lookup, mapping, address);

    Origin *origin = lookup->space ? lookup->space->origin : NULL;
    if (origin && origin->state != ORIGIN_SCANNED && await_origin(lookup, origin) && !lookup->must_finish)
        return (Code){.state = CODE_WAITING};
    return (Code){.state = CODE_UNMAPPED, .frame = {lookup->resolver->stand_ins[STAND_IN_UNMAPPED], FRAME_NO_OFFSET}};
}

Lookup lookup_begin(Resolver *resolver, const SampleRecord *sample, AddressSpace *space)
{
    return (Lookup){.code.resolve = resolve, .resolver = resolver, .sample = sample, .space = space};
}

bool lookup_find_mapping(Lookup *lookup, bool (*is_wanted)(const char *path), Mapping **ret)
{
    Origin *origin = lookup->space->origin;
    const Regions *all[] = {&lookup->space->regions, origin ? &origin->regions : &(Regions){0}};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        ARRAY_EACH(region, all[i])
            if (is_wanted(region->mapping->path)) {
                *ret = region->mapping;
                return true;
            }
    *ret = NULL;
    if (!origin || origin->state == ORIGIN_SCANNED)
        return true;
    bool will_be_scanned = await_origin(lookup, origin);
    return !will_be_scanned || lookup->must_finish;
}

Code lookup_code_of(const Lookup *lookup, Mapping *mapping)
{
    return code_in_mapping(lookup, mapping, mapping->start);
}

static void prefetch(Lookup *lookup, uint64_t address)
{
    Mapping *mapping = address >= SAMPLE_PAGE_SIZE ? address_space_find(lookup->space, address) : NULL;
    if (mapping && !mapping->file)
        identify(lookup, mapping);
}

void lookup_prefetch(Lookup *lookup)
{
    const SampleRecord *sample = lookup->sample;
    for (size_t i = 0; i < sample->walked_frames; i++)
        prefetch(lookup, unwind_frame_address(sample_walked_frames(sample)[i]));

    const uint64_t *words = (const void *)sample_stack(sample);
    size_t per_page = SAMPLE_PAGE_SIZE / sizeof *words, count = sample->page_count * per_page;
    for (size_t i = (sample->state.registers[ARCH_SP] - sample->stack_address) / sizeof *words; i < count; i++)
        if (sample->pages_present >> (i / per_page) & 1)
            prefetch(lookup, arch_return_address(words[i], sample->state.stack_start));
}

static bool place_in_kernel(Binary *image, uint64_t address, Frame *ret)
{
    const Names *names = image ? image->file.names : NULL;
    if (!names || address - names_header(names)->base_address >= names_extent(names))
        return false;
    *ret = (Frame){&image->file, (uint32_t)(address - names_header(names)->base_address)};
    return true;
}

/* Raw kernel addresses are never stored: they would tell every reader where the kernel lies. False if it has to wait.
 */
static bool kernel_frame(Lookup *lookup, uint64_t address, Frame *ret)
{
    Resolver *resolver = lookup->resolver;
    Binary *core = resolver->images[IMAGE_KERNEL];
    *ret = (Frame){resolver->stand_ins[STAND_IN_KERNEL], FRAME_NO_OFFSET};
    if (place_in_kernel(core, address, ret) || !core || !core->file.names)
        return !core || !core->table_pending || lookup->must_finish;
    if (resolver->host)
        resolver->host->check_loaded_kernel(resolver->host);
    Binary *loaded = resolver->images[IMAGE_KERNEL_LOADED];
    place_in_kernel(loaded, address, ret);
    return !loaded || !loaded->table_pending || lookup->must_finish;
}

bool lookup_exact_frame(Lookup *lookup, uint64_t address, Frame *ret)
{
    if ((int64_t)address < 0)
        return kernel_frame(lookup, address, ret);
    Code code = resolve(&lookup->code, address);
    *ret = code.frame;
    return code.state != CODE_WAITING && (!ret->file->names_pending || lookup->must_finish);
}

bool lookup_kernel_frames(Lookup *lookup, Stack *stack)
{
    Binary *core = lookup->resolver->images[IMAGE_KERNEL];
    if (lookup->sample->kernel_frames && core && core->table_pending && !lookup->must_finish)
        return false;
    FrameSpan span = hook_frames_span(lookup->sample, core ? core->file.names : NULL);
    for (size_t i = span.first; i < span.end; i++) {
        Frame frame;
        if (!kernel_frame(lookup, sample_kernel_frames(lookup->sample)[i] - (i > 0), &frame))
            return false;
        if (frame.offset != FRAME_NO_OFFSET || i == span.first || stack->frames[stack->count - 1].file != frame.file)
            stack_push(stack, frame.file, frame.offset);
    }
    return true;
}
