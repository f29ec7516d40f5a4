/* Where one version of CoreCLR has the members that lead from a method to its name. */
#pragma once

#include "base/macros.h"

/* The bytes of a RuntimeLayout. */
typedef struct DotnetLayout {
    uint16_t module_assembly; /* its PEAssembly */
    uint16_t image_layouts;   /* in a PEImage: the flat one, and then the loaded one */
    uint16_t dynamic_name;    /* in a DynamicMethodDesc */
} DotnetLayout;
