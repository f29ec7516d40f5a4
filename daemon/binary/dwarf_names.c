#include "binary/dwarf_names.h"

#include <dwarf.h>

#include "base/array.h"
#include "binary/demangle.h"
#include "model/names.h"

#define MAX_REFERENCES 16
#define MAX_DEPTH 64
#define NO_CONTAINER UINT32_MAX

/* A namespace, a class or a function that has functions within it. DIEs go by their addresses in memory. */
typedef struct Container {
    const char *die, *last_inside;
    uint32_t parent;
    bool is_lambda;
    uint64_t line_and_column; /* of a lambda */
} Container;

typedef struct UnitOutline {
    const void *unit;
    ARRAY(Container) containers; /* in the order of their DIEs */
    const char *last_function;   /* of those that the walk has met */
    bool failed;
} UnitOutline;

static void outline_free(UnitOutline *outline)
{
    if (outline)
        array_release(&outline->containers);
    free(outline);
}
DEFINE_AUTO(UnitOutline, outline_free);

void dwarf_names_release(DwarfNames *names)
{
    MAP_EACH(UnitOutline, outline, &names->outlines)
        outline_free(outline);
    map_release(&names->outlines);
}

void dwarf_names_forget(DwarfNames *names, const Dwarf_Die *unit)
{
    outline_free(map_remove(&names->outlines, &unit->addr));
}

const char *dwarf_string_of(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    return dwarf_formstring(dwarf_attr_integrate(die, attribute, &found));
}

/* In C, a linkage name is only an assembler alias such as __GI_memcpy. */
const char *dwarf_symbol_of(Dwarf_Die *function, bool has_scopes)
{
    const char *linkage = dwarf_string_of(function, DW_AT_linkage_name);
    if (!linkage)
        linkage = dwarf_string_of(function, DW_AT_MIPS_linkage_name);
    if (linkage && (string_after(linkage, "_Z") || string_after(linkage, "_R")))
        return linkage;
    const char *name = dwarf_string_of(function, DW_AT_name);
    if (!name)
        return linkage ?: "";
    return has_scopes ? NULL : name;
}

Dwarf_Die dwarf_declaration_of(Dwarf_Die die)
{
    for (int i = 0; i < MAX_REFERENCES; i++) {
        Dwarf_Attribute reference;
        Dwarf_Die next;
        /* The stub of a type that is in a unit of its own stands in the right scope if it has a name. */
        bool refers = dwarf_attr(&die, DW_AT_abstract_origin, &reference) ||
                      dwarf_attr(&die, DW_AT_specification, &reference) ||
                      (!dwarf_hasattr(&die, DW_AT_name) && dwarf_attr(&die, DW_AT_signature, &reference));
        if (!refers || !dwarf_formref_die(&reference, &next))
            break;
        die = next;
    }
    return die;
}

static bool is_class(int tag)
{
    return tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type;
}

static bool is_lambda(Dwarf_Die *type)
{
    Dwarf_Die member;
    if (!is_class(dwarf_tag(type)) || dwarf_hasattr(type, DW_AT_name) || dwarf_child(type, &member) != 0)
        return false;
    do {
        const char *name = dwarf_diename(&member);
        if (name && string_after(name, "operator()"))
            return true;
    } while (dwarf_siblingof(&member, &member) == 0);
    return false;
}

static uint64_t number_of(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(die, attribute, &found), &value) == 0 ? value : 0;
}

static void outline_children(UnitOutline *outline, Dwarf_Die *die, uint32_t container, int depth);

static void outline_container(UnitOutline *outline, Dwarf_Die *die, uint32_t parent, int depth)
{
    uint32_t index = (uint32_t)outline->containers.count;
    if (ARRAY_PUSH(&outline->containers, (Container){.die = die->addr, .parent = parent}) < 0) {
        outline->failed = true;
        return;
    }
    const char *function_before = outline->last_function;
    outline_children(outline, die, index, depth + 1);
    if (outline->last_function == function_before) {
        outline->containers.count = index;
        return;
    }
    Container *container = &outline->containers.items[index];
    container->last_inside = outline->last_function;
    container->is_lambda = is_lambda(die);
    if (container->is_lambda)
        container->line_and_column = number_of(die, DW_AT_decl_line) << 32 | number_of(die, DW_AT_decl_column);
}

static void outline_children(UnitOutline *outline, Dwarf_Die *die, uint32_t container, int depth)
{
    Dwarf_Die child;
    if (depth > MAX_DEPTH || dwarf_child(die, &child) != 0)
        return;
    do {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_subprogram)
            outline->last_function = child.addr;
        bool is_definition = tag == DW_TAG_subprogram && !dwarf_hasattr(&child, DW_AT_declaration);
        if (is_definition || is_class(tag) || tag == DW_TAG_namespace || tag == DW_TAG_module)
            outline_container(outline, &child, container, depth);
        else if (tag == DW_TAG_lexical_block)
            outline_children(outline, &child, container, depth + 1);
    } while (dwarf_siblingof(&child, &child) == 0);
}

/* Of the unit that has this DIE. NULL if out of memory. */
static const UnitOutline *outline_of(DwarfNames *names, Dwarf_Die *die)
{
    static const UnitOutline none;
    Dwarf_Die unit;
    if (!dwarf_diecu(die, &unit, NULL, NULL))
        return &none;
    const UnitOutline *known = map_get(&names->outlines, &unit.addr);
    if (known)
        return known;

    AUTO(outline_free) UnitOutline *outline = calloc(1, sizeof *outline);
    if (!outline)
        return NULL;
    outline->unit = unit.addr;
    outline_children(outline, &unit, NO_CONTAINER, 0);
    if (outline->failed || map_put(&names->outlines, outline) < 0)
        return NULL;
    return TAKE(outline);
}

/* The number of containers that begin before this address. */
static size_t count_before(const UnitOutline *outline, const char *die)
{
    return ARRAY_FIRST_PAST(&outline->containers, each, each->die >= die);
}

/* The innermost one, or NULL. */
static const Container *container_around(const UnitOutline *outline, const char *die)
{
    size_t before = count_before(outline, die);
    uint32_t index = before ? (uint32_t)before - 1 : NO_CONTAINER;
    while (index != NO_CONTAINER && outline->containers.items[index].last_inside < die)
        index = outline->containers.items[index].parent;
    return index == NO_CONTAINER ? NULL : &outline->containers.items[index];
}

/* From 1, among those of its container, as the source has them; or 0. Unlike a line, it outlasts edits elsewhere. */
static unsigned number_of_lambda(const UnitOutline *outline, const char *die)
{
    const Container *all = outline->containers.items;
    size_t index = count_before(outline, die);
    if (index == outline->containers.count || all[index].die != die || !all[index].is_lambda)
        return 0;

    const Container *lambda = &all[index];
    size_t first = 0, past = outline->containers.count;
    if (lambda->parent != NO_CONTAINER) {
        first = lambda->parent;
        past = count_before(outline, all[first].last_inside);
    }
    unsigned number = 1;
    for (const Container *other = all + first; other < all + past; other++) {
        bool is_earlier = other->line_and_column < lambda->line_and_column ||
                          (other->line_and_column == lambda->line_and_column && other < lambda);
        number += other->is_lambda && other->parent == lambda->parent && is_earlier;
    }
    return number;
}

static void append_own_name(const UnitOutline *outline, Dwarf_Die *die, Buffer *out)
{
    const char *name = dwarf_diename(die);
    if (name)
        return buffer_append(out, name, strnlen(name, NAMES_MAX_LENGTH));
    if (dwarf_tag(die) == DW_TAG_namespace)
        return buffer_printf(out, "(anonymous namespace)");
    unsigned number = number_of_lambda(outline, die->addr);
    if (number)
        buffer_printf(out, "{lambda#%u}", number);
    else
        buffer_printf(out, "{unnamed type}");
}

static void append_demangled(const char *symbol, Buffer *out)
{
    SCOPED(buffer_release) Buffer name = {0};
    demangle(symbol, &name);
    buffer_append(out, name.bytes, name.size);
    out->failed |= name.failed;
}

static void append_qualified(DwarfNames *names, Dwarf_Die *die, int depth, Buffer *out)
{
    bool is_function = dwarf_tag(die) == DW_TAG_subprogram || dwarf_tag(die) == DW_TAG_inlined_subroutine;
    const char *symbol = is_function ? dwarf_symbol_of(die, true) : NULL;
    if (symbol)
        return append_demangled(symbol, out);

    Dwarf_Die declaration = dwarf_declaration_of(*die);
    const UnitOutline *outline = outline_of(names, &declaration);
    if (!outline) {
        out->failed = true;
        return;
    }
    const Container *container = container_around(outline, declaration.addr);
    Dwarf_Die parent;
    if (container && depth < MAX_DEPTH &&
        dwarf_die_addr_die(dwarf_cu_getdwarf(declaration.cu), (void *)container->die, &parent)) {
        /* An exported function that is not mangled is extern "C", and its symbol has no namespace either. */
        bool is_plain =
            is_function && dwarf_tag(&parent) == DW_TAG_namespace && dwarf_hasattr(&declaration, DW_AT_external);
        if (!is_plain) {
            append_qualified(names, &parent, depth + 1, out);
            buffer_printf(out, "::");
        }
    }
    append_own_name(outline, &declaration, out);
}

void dwarf_names_qualify(DwarfNames *names, Dwarf_Die *function, Buffer *out)
{
    append_qualified(names, function, 0, out);
}
