/* The ELF files that the user has named for a microcontroller's addresses, such as its program and its ROM. */
#pragma once

#include "import/frames.h"

typedef struct FirmwareFile {
    ElfFile *elf;
    Names *names;
} FirmwareFile;

typedef ARRAY(FirmwareFile) Firmware;

/* Release it in any case. */
int firmware_open(Import *import, Firmware *firmware, Error *error);
void firmware_release(Firmware *firmware);

/* Returns how many functions are at an address, the innermost first. Their names last as long as the firmware. */
size_t firmware_look_up(const Firmware *firmware, uint32_t address, CodeName names[NAMES_MAX_INLINE_DEPTH]);
