#include "process/runtimes/code_maker.h"

#include <assert.h>

MakerVerdict code_maker_find_file(const CodeMaker *maker, Lookup *lookup, MakersFile *ret)
{
    Mapping *mapping;
    bool is_known = lookup_find_mapping(lookup, maker->is_its_file, &mapping);
    if (is_known && (!mapping || !maker->has_recogniser))
        return mapping ? MAKER_IS_THIS : MAKER_IS_ANOTHER;

    Code code = is_known ? lookup_code_of(lookup, mapping) : (Code){.state = CODE_WAITING};
    if (code.state == CODE_WAITING) {
        lookup->must_retry = true;
        return MAKER_IS_AWAITED;
    }
    if (!code.table || code.table->runtime->kind != maker->kind)
        return MAKER_IS_ANOTHER;
    *ret = (MakersFile){code.frame.file, mapping->start - mapping->offset};
    return MAKER_IS_THIS;
}

MakerVerdict code_maker_check(const CodeMaker *maker, Lookup *lookup, uint64_t address)
{
    Mapping *mapping = address_space_find(lookup->space, address);
    assert(mapping); /* only that can have shown the code to be generated */
    if (mapping->maker == maker->kind)
        return MAKER_IS_THIS;
    if (mapping->maker != RUNTIME_NONE || mapping->ruled_out_makers & RUNTIME_BIT(maker->kind))
        return MAKER_IS_ANOTHER;

    /* A sample that cannot wait may not have seen all. */
    MakerVerdict verdict = code_maker_find_file(maker, lookup, &(MakersFile){0});
    if (lookup->must_finish)
        return verdict;
    if (verdict == MAKER_IS_ANOTHER)
        mapping->ruled_out_makers |= RUNTIME_BIT(maker->kind);
    if (verdict == MAKER_IS_THIS) {
        mapping->maker = maker->kind;
        mapping->lacks_frame_pointers = true;
    }
    return verdict;
}
