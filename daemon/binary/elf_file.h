/* One ELF file, opened for reading in a worker. */
#pragma once

#include <gelf.h>

#include "base/array.h"
#include "base/buffer.h"
#include "base/error.h"

#define BUILD_ID_TEXT_SIZE 129

typedef struct ElfFile {
    Elf *elf;
    int fd;
    Buffer image; /* of a file that exists only in memory */
    GElf_Ehdr header;
    ARRAY(GElf_Phdr) loads;
    ARRAY(void *) unpacked;            /* the contents of sections that libelf has not decompressed itself */
    char build_id[BUILD_ID_TEXT_SIZE]; /* hexadecimal, or empty */
    bool is_foreign;                   /* only its names are of use: it is for another processor, or has no code */
    Error damage;                      /* the first part found unreadable; the rest is still used */
} ElfFile;

/* These take over their first argument, also on failure. Only the second accepts a file for another processor. */
int elf_file_open(int fd, ElfFile **ret, Error *error);
int elf_file_open_any(int fd, ElfFile **ret, Error *error);
int elf_file_open_memory(Buffer *image, ElfFile **ret, Error *error);
void elf_file_free(ElfFile *file);
DEFINE_AUTO(ElfFile, elf_file_free);

void elf_file_note_damage(ElfFile *file, const char *what);

/* The section of that name, unless it is missing or has no content. `ret_header` may be NULL. */
Elf_Scn *elf_file_section(const ElfFile *file, const char *name, GElf_Shdr *ret_header);

/* A section's bytes, decompressed. Empty if there is no such section. `ret_address` may be NULL. */
Cursor elf_file_section_bytes(ElfFile *file, const char *name, uint64_t *ret_address);

/* These three change what libelf, and so libdw, shows of the file. The file itself stays as it is. */

/* Decompresses the sections of DWARF that are packed with zstd, which Debian 12's libelf cannot. */
void elf_file_unpack_dwarf(ElfFile *file);

/* Makes a section, if there is one, seem to be gone; or to have these bytes, which outlive its use. */
void elf_file_hide_section(ElfFile *file, const char *name);
void elf_file_replace_section(ElfFile *file, const char *name, Cursor bytes);

/* The whole file; and the bytes loaded at `address`, up to the end of their segment. */
Cursor elf_file_bytes(const ElfFile *file);
Cursor elf_file_bytes_at(const ElfFile *file, uint64_t address);

/* Turns `size` bytes of code at `address` into file offsets, cut at the segment's end. False if that is not code. */
bool elf_file_code_range(const ElfFile *file, uint64_t address, uint64_t size, uint32_t *ret_start, uint32_t *ret_end);

/* Writes up to 64 bytes as hexadecimal. */
void build_id_format(const void *bytes, size_t size, char text[BUILD_ID_TEXT_SIZE]);
