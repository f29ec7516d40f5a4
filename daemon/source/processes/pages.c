#include "source/processes/pages.h"

#include "base/hash.h"

static size_t index_of(const SampledPages *pages, uint64_t address)
{
    return ARRAY_FIRST_PAST(pages, page, page->address >= address);
}

SampledPage *pages_find(const SampledPages *pages, uint64_t address)
{
    size_t index = index_of(pages, address);
    return index < pages->count && pages->items[index].address == address ? &pages->items[index] : NULL;
}

int pages_touch(SampledPages *pages, SampledPage page)
{
    SampledPage *known = pages_find(pages, page.address);
    if (known && known->touched_ns > page.touched_ns)
        return 0;
    if (known) {
        pages->count--;
        memmove(known, known + 1, (size_t)(pages->items + pages->count - known) * sizeof page);
    }
    if (!page.stack)
        return 0;

    size_t index = index_of(pages, page.address);
    if (ARRAY_RESERVE(pages, pages->count + 1) < 0)
        return -ENOMEM;
    memmove(&pages->items[index + 1], &pages->items[index], (pages->count - index) * sizeof page);
    pages->items[index] = page;
    pages->count++;
    return 0;
}

static void drop_weightless(SampledPages *pages)
{
    size_t kept = 0;
    ARRAY_EACH(page, pages)
        if (page->bytes)
            pages->items[kept++] = *page;
    pages->count = kept;
}

/* A page that is shared right after its first touch was only read, and so is the page of zeros. */
void pages_take_findings(SampledPages *pages, const PagesEvent *event)
{
    for (uint32_t i = 0; i < event->count; i++) {
        PageFinding finding = event->pages[i] & PAGE_FINDING_MASK;
        SampledPage *page = pages_find(pages, event->pages[i] - finding);
        if (!page || page->touched_ns >= event->began_ns)
            continue;
        if (finding == PAGE_ABSENT || (finding == PAGE_SHARED && page->state == PAGE_IS_UNCHECKED))
            page->bytes = 0;
        page->state = finding == PAGE_SWAPPED ? PAGE_IS_IN_SWAP : PAGE_IS_RESIDENT;
    }
    drop_weightless(pages);
}

void pages_thin(SampledPages *pages, size_t count, uint64_t seed)
{
    uint64_t total = 0;
    ARRAY_EACH(page, pages)
        total += page->bytes;
    uint64_t least = total / count + 1, gathered = hash_stable(&seed, sizeof seed, 0) % least;
    ARRAY_EACH(page, pages) {
        if (page->bytes >= least)
            continue;
        gathered += page->bytes;
        page->bytes = gathered >= least ? least : 0;
        gathered -= page->bytes;
    }
    drop_weightless(pages);
}
