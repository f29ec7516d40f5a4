#include "process/inquiry_kinds.h"

#include "process/debug_search.h"
#include "process/locate.h"
#include "process/runtimes/jit_search.h"
#include "process/runtimes/memory_inquiry.h"

const InquiryMethods *const inquiry_kinds[INQUIRY_KIND_COUNT] = {
    [INQUIRY_MAPS] = &locate_maps_methods,         [INQUIRY_FILE] = &locate_file_methods,
    [INQUIRY_DEBUG_FILES] = &debug_search_methods, [INQUIRY_JIT] = &jit_search_methods,
    [INQUIRY_MEMORY] = &memory_inquiry_methods,
};
