/* The sampled pages of one process, each with the stack that first touched it and the bytes that it stands for. */
#pragma once

#include "base/array.h"
#include "decode/process_event.h"

typedef enum PageState {
    PAGE_IS_UNCHECKED, /* it was touched, and may have been freed at once */
    PAGE_IS_RESIDENT,
    PAGE_IS_IN_SWAP,
} PageState;

typedef struct SampledPage {
    uint64_t address, touched_ns;
    uint64_t stack; /* an id */
    uint64_t bytes;
    PageState state;
} SampledPage;

/* By address. A zeroed one is empty. */
typedef ARRAY(SampledPage) SampledPages;

/* NULL unless that page is there. */
SampledPage *pages_find(const SampledPages *pages, uint64_t address);

/* Replaces what an earlier touch said of the page. One without a stack only removes that. 0 or -ENOMEM. */
int pages_touch(SampledPages *pages, SampledPage page);

/* Drops those that are gone, unless they have been touched again since. */
void pages_take_findings(SampledPages *pages, const PagesEvent *event);

/* Leaves about `count` of them. The lighter ones stay with a chance, and then stand for their neighbours too. */
void pages_thin(SampledPages *pages, size_t count, uint64_t seed);
