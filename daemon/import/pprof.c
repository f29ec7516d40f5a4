/* pprof's protobuf. It has no order, so it is read whole. */
#include <inttypes.h>
#include <stdio.h>

#include "base/proto.h"
#include "import/formats.h"
#include "import/samples.h"

#include "pprof.pb-c.h"

#define MAX_BYTES (256 * MIB)
#define MAX_TIME_NS ((int64_t)1 << 61)

#define WIRE_VARINT 0
#define WIRE_BYTES 2
#define LAST_FIELD 15
#define STRING_TABLE_FIELD 6

/* Those of a Profile that hold a message or a string, and those that may hold packed numbers. */
#define FIELDS_OF_BYTES (0x7e | 1 << 11)
#define FIELDS_OF_EITHER (1 << 13)

typedef struct Reader {
    Import *import;
    Pprof__Profile *profile;
    Interner mapping_ids, function_ids, location_ids;
    ARRAY(Frame) frames; /* for each location, once it has been needed */
    const char *fault;
} Reader;

static void reader_release(Reader *reader)
{
    proto_free_at_exit(&reader->profile);
    interner_release(&reader->mapping_ids);
    interner_release(&reader->function_ids);
    interner_release(&reader->location_ids);
    array_release(&reader->frames);
}

/* False if no Profile has such a field. One that is cut off fails the cursor. */
static bool skip_field(Cursor *bytes, bool takes_unknown)
{
    uint64_t tag = cursor_varint(bytes), field = tag >> 3, wire = tag & 7;
    if (bytes->failed)
        return true;
    if (!field || (field > LAST_FIELD && !takes_unknown) || (wire != WIRE_VARINT && wire != WIRE_BYTES) ||
        (field <= LAST_FIELD && !(FIELDS_OF_EITHER >> field & 1) &&
         (FIELDS_OF_BYTES >> field & 1) != (wire == WIRE_BYTES)))
        return false;
    uint64_t number = cursor_varint(bytes);
    Cursor body = cursor_take(bytes, wire == WIRE_BYTES ? number : 0);
    /* Each of its messages starts with a low field, which tells it from text. */
    return bytes->failed || field >= STRING_TABLE_FIELD || !cursor_has_more(&body) || *body.at <= 0x38;
}

static bool pprof_recognises(Cursor head)
{
    const uint8_t *start = head.at;
    size_t fields = 0, controls = 0;
    for (; cursor_has_more(&head) && fields < 16; fields++)
        if (!skip_field(&head, false))
            return false;
    for (const uint8_t *at = start; at < head.end && at < start + 64; at++)
        controls += *at < '\t';
    return fields > 1 && controls;
}

static int unpack(Reader *reader, Error *error)
{
    Cursor bytes = input_peek(&reader->import->input, MAX_BYTES + 1), rest = bytes;
    size_t size = (size_t)(bytes.end - bytes.at);
    if (size > MAX_BYTES)
        return error_set(error, -EBADMSG, "it is larger than %" PRIu64 " MiB when unpacked", MAX_BYTES / MIB);
    while (cursor_has_more(&rest)) {
        size_t offset = (size_t)(rest.at - bytes.at);
        if (!skip_field(&rest, true) || rest.failed)
            return error_set(error, -EBADMSG, "its field at byte %zu is %s, and a pprof file is of use only whole",
                             offset, rest.failed ? "cut off" : "damaged");
    }
    if (input_is_cut_off(&reader->import->input))
        return error_set(error, -EBADMSG, "it ends at byte %zu, and a pprof file is of use only whole", size);
    if (!(reader->profile = pprof__profile__unpack(NULL, size, bytes.at)))
        return error_set(error, -EBADMSG, "one of its messages is damaged");
    return 0;
}

static Word string_at(Reader *reader, int64_t index)
{
    if ((uint64_t)index < reader->profile->n_string_table)
        return word_of(reader->profile->string_table[index]);
    reader->fault = "a string that it does not have";
    return NO_WORD;
}

static void add_id(Reader *reader, Interner *ids, uint64_t id)
{
    int r = interner_add(ids, &id, sizeof id, &(uint32_t){0});
    if (r == 0)
        reader->fault = "two things by one id";
    else if (r < 0)
        reader->import->failure = r;
}

static bool find_id(Reader *reader, const Interner *ids, uint64_t id, const char *fault, uint32_t *ret)
{
    if (interner_find(ids, &id, sizeof id, ret))
        return true;
    reader->fault = fault;
    return false;
}

static void number_parts(Reader *reader)
{
    const Pprof__Profile *profile = reader->profile;
    for (size_t i = 0; i < profile->n_mapping; i++)
        add_id(reader, &reader->mapping_ids, profile->mapping[i]->id);
    for (size_t i = 0; i < profile->n_function; i++)
        add_id(reader, &reader->function_ids, profile->function[i]->id);
    for (size_t i = 0; i < profile->n_location; i++)
        add_id(reader, &reader->location_ids, profile->location[i]->id);
    if (ARRAY_EXTEND(&reader->frames, profile->n_location) < 0)
        reader->import->failure = -ENOMEM;
}

/* It keeps its place in its file, which gives it a name if that file is here. */
static Frame unnamed_frame(Reader *reader, const Pprof__Mapping *mapping, uint64_t address)
{
    Import *import = reader->import;
    Word path = mapping ? string_at(reader, mapping->filename) : NO_WORD;
    uint64_t offset = mapping ? address - mapping->memory_start + mapping->file_offset : 0;
    if (!path.size || offset >= FRAME_NO_OFFSET || module_kind(path) == FILE_KERNEL) {
        char text[32];
        snprintf(text, sizeof text, "0x%" PRIx64, address);
        return import_unnamed(import, module_kind(path), address ? word_of(text) : path);
    }
    const char *build_id =
        reader->profile->n_mapping <= FRAMES_MAX_MODULES ? string_at(reader, mapping->build_id).at : "";
    ImportedFile *file = code_files_add(&import->files, FILE_USER, path.at, build_id, 0, NULL);
    import->failure = file ? import->failure : -ENOMEM;
    return (Frame){file ? &file->file : NULL, (uint32_t)offset};
}

static Frame frame_of(Reader *reader, const Pprof__Location *location)
{
    const Pprof__Profile *profile = reader->profile;
    uint32_t at;
    const Pprof__Mapping *mapping =
        interner_find(&reader->mapping_ids, &location->mapping_id, sizeof location->mapping_id, &at)
            ? profile->mapping[at]
            : NULL;
    CodeName names[NAMES_MAX_INLINE_DEPTH];
    size_t count = 0;
    for (size_t i = 0; i < location->n_line; i++) {
        const Pprof__Line *line = location->line[i];
        if (!line->function_id ||
            !find_id(reader, &reader->function_ids, line->function_id, "a function that it does not have", &at))
            continue;
        const Pprof__Function *function = profile->function[at];
        Word name = string_at(reader, function->name);
        name = name.size ? name : string_at(reader, function->system_name);
        /* Past the limit, the outermost takes the last place. */
        count -= name.size && count == COUNT_OF(names);
        if (name.size)
            names[count++] = (CodeName){name, string_at(reader, function->filename),
                                        (uint64_t)line->line <= UINT32_MAX ? (uint32_t)line->line : 0};
    }
    if (!count)
        return unnamed_frame(reader, mapping, location->address);
    Word module = mapping ? string_at(reader, mapping->filename) : NO_WORD;
    return count == 1 && string_after(names->function.at, "_Z")
               ? import_symbol(reader->import, module, module_kind(module), *names)
               : import_frame(reader->import, module, module_kind(module), names, count);
}

static void set_stack(Reader *reader, const Pprof__Sample *sample)
{
    Import *import = reader->import;
    import->stack.count = 0;
    uint32_t at;
    for (size_t i = 0; i < sample->n_location_id && import->stack.count <= IMPORT_MAX_FRAMES; i++)
        if (find_id(reader, &reader->location_ids, sample->location_id[i], "a location that it does not have", &at)) {
            Frame *frame = &reader->frames.items[at];
            *frame = frame->file ? *frame : frame_of(reader, reader->profile->location[at]);
            import_push(import, *frame);
        }
}

/* The first mapping is the program's. */
static void set_labels(Reader *reader, const Pprof__Sample *sample)
{
    Import *import = reader->import;
    import_label_process(import, 0, NO_WORD, NO_WORD);
    for (size_t i = 0; i < sample->n_label; i++) {
        const Pprof__Label *label = sample->label[i];
        char number[32];
        snprintf(number, sizeof number, "%" PRId64, label->num);
        if (label->str || label->num)
            import_label(import, string_at(reader, label->key),
                         label->str ? string_at(reader, label->str) : word_of(number));
    }
    Labels labels = labels_in(&import->labels);
    if (reader->profile->n_mapping && !*labels_get(labels, LABEL_SERVICE) && !*labels_get(labels, "comm"))
        import_label(import, word_of(LABEL_SERVICE),
                     word_of(path_base(string_at(reader, reader->profile->mapping[0]->filename).at)));
}

/* The number of types if there is none of that name. */
static size_t find_column(Reader *reader, Word name)
{
    size_t column = 0;
    while (column < reader->profile->n_sample_type &&
           !word_is(string_at(reader, reader->profile->sample_type[column]->type), name.at))
        column++;
    return column;
}

static int add_column(Reader *reader, size_t column, Error *error)
{
    const Pprof__Profile *profile = reader->profile;
    const Pprof__ValueType *own = profile->sample_type[column];
    size_t counts = find_column(reader, word_of("samples"));
    ImportedType *type = import_type(reader->import, string_at(reader, own->type), string_at(reader, own->unit));
    if (type && type->total)
        return error_set(error, -EBADMSG, "it has the sample type %s twice", type->name);
    if (type)
        type->guesses_samples = counts == profile->n_sample_type && !profile_type_is_memory(type->name) &&
                                !string_ends_with(type->name, "objects");
    for (size_t i = 0; i < profile->n_sample && !reader->fault && !reader->import->failure; i++) {
        const Pprof__Sample *sample = profile->sample[i];
        if (sample->n_value != profile->n_sample_type)
            return error_set(error, -EBADMSG, "its sample number %zu has %zu values for %zu types", i + 1,
                             sample->n_value, profile->n_sample_type);
        if (sample->value[column] < 0)
            return error_set(
                error, -EBADMSG,
                "its sample number %zu is negative, as in a difference; import both profiles, and use profctl diff",
                i + 1);
        if (!sample->value[column])
            continue;
        set_stack(reader, sample);
        set_labels(reader, sample);
        import_count(reader->import, type, (uint64_t)sample->value[column],
                     counts < sample->n_value ? (uint64_t)MAXIMUM(sample->value[counts], 0) : 0);
    }
    return 0;
}

static void set_times(Reader *reader)
{
    const Pprof__Profile *profile = reader->profile;
    Import *import = reader->import;
    if ((import->has_wall_clock = profile->time_nanos > 0 && profile->time_nanos < MAX_TIME_NS))
        import->wall_offset_ns = profile->time_nanos;
    if (profile->duration_nanos > 0 && profile->duration_nanos < input_modified_ns(&import->input))
        import_cover(import, 0, (uint64_t)profile->duration_nanos);
    else
        import_cover_unknown(import);
    if (profile->period_type && word_is(string_at(reader, profile->period_type->unit), "nanoseconds") &&
        profile->period > 0 && profile->period < MAX_TIME_NS)
        import->period_ns = (uint64_t)profile->period;
}

/* The default type goes first. Unless the file names one, that is its last. */
static int pprof_read(Import *import, Error *error)
{
    SCOPED(reader_release) Reader reader = {.import = import};
    int r = unpack(&reader, error);
    if (r < 0)
        return r;
    size_t count = reader.profile->n_sample_type;
    if (!count || !reader.profile->n_string_table)
        return error_set(error, -EBADMSG, "it has no %s; it may be cut off", count ? "strings" : "sample types");
    number_parts(&reader);
    set_times(&reader);
    size_t first =
        reader.profile->default_sample_type
            ? MINIMUM(find_column(&reader, string_at(&reader, reader.profile->default_sample_type)), count - 1)
            : count - 1;
    r = add_column(&reader, first, error);
    for (size_t column = 0; column < count && r == 0 && !import->failure; column++)
        r = column == first ? 0 : add_column(&reader, column, error);
    return r ?: reader.fault ? error_set(error, -EBADMSG, "it names %s, so it is damaged or cut off", reader.fault) : 0;
}

const Importer importer_pprof = {"pprof", .recognises = pprof_recognises, .read = pprof_read};
