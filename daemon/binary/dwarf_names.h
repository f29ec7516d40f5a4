/*
 * The names of functions in DWARF. A mangled linkage name has the namespace and the class, but GCC writes none for a
 * function with internal linkage: a static one, a lambda, or a template that is instantiated with one. The scope of
 * such a function is put together from the entries (DIEs) around its declaration.
 */
#pragma once

#include <elfutils/libdw.h>

#include "base/buffer.h"
#include "base/map.h"

/* libdw cannot go from a DIE to its parent, so this keeps an outline of each unit in which a name was looked up. */
typedef struct DwarfNames {
    Map outlines;
} DwarfNames;

#define DWARF_NAMES_EMPTY ((DwarfNames){MAP_KEYED_BY(const void *)})

void dwarf_names_release(DwarfNames *names);

/* Frees the outline of a unit that is done with. An outline is valid as long as its ELF file is open. */
void dwarf_names_forget(DwarfNames *names, const Dwarf_Die *unit);

/* A text attribute of a DIE, or of those that it refers to for its declaration; NULL if there is none. */
const char *dwarf_string_of(Dwarf_Die *die, unsigned attribute);

/* The function's mangled name or, if `has_scopes` is false, its plain one. NULL if it takes dwarf_names_qualify. */
const char *dwarf_symbol_of(Dwarf_Die *function, bool has_scopes);

/* The DIE that declares a function or a type, which is the same for all of a function's inlined calls. */
Dwarf_Die dwarf_declaration_of(Dwarf_Die die);

/* Appends a name such as audio::step or parse::{lambda#2}::operator(). A lack of memory fails `out`. */
void dwarf_names_qualify(DwarfNames *names, Dwarf_Die *function, Buffer *out);
