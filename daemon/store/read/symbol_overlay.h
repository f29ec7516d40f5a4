/* Applies symbol files to the locations that a query reads from one segment, and notes which files lack one. */
#pragma once

#include "store/format/chunk.h"

typedef struct OverlaidFile {
    const Names *names;
    uint32_t build_id; /* in the profile, or 0 if no debug file can be found for it */
    bool has_lines; /* then only its locations without a name can gain, such as the C code of a stripped Go program */
    uint32_t locations, unnamed, agreeing, disagreeing;
} OverlaidFile;

/* Set the first two. */
typedef struct SymbolOverlay {
    SymbolFiles *symbol_files; /* or NULL */
    Profile *profile;
    ARRAY(OverlaidFile) files; /* by the segment's ids */
} SymbolOverlay;

void symbol_overlay_release(SymbolOverlay *overlay);

/* For each file, before its locations. 0 or -ENOMEM. */
int symbol_overlay_add_file(SymbolOverlay *overlay, uint32_t id, const ProfileFile *file, NamesLevel level);

/* Whether any of those files has a symbol file. */
bool symbol_overlay_has_any(const SymbolOverlay *overlay);

/* NULL for a location that no debug file can improve. */
static inline OverlaidFile *symbol_overlay_file_of(const SymbolOverlay *overlay, const LocationHead *location)
{
    OverlaidFile *file = location->file < overlay->files.count ? &overlay->files.items[location->file] : NULL;
    return file && file->build_id && location->offset != FRAME_NO_OFFSET ? file : NULL;
}

/* Whether a location may get new lines. */
static inline bool symbol_overlay_may_change(const SymbolOverlay *overlay, const LocationHead *location)
{
    const OverlaidFile *file = symbol_overlay_file_of(overlay, location);
    return file && file->names && !(file->has_lines && location->line_count);
}

/* For each location, which stands for `count` alike if it cannot change. */
void symbol_overlay_inspect(SymbolOverlay *overlay, const LocationHead *location, uint32_t count);

/* Once, after those. 0 or -ENOMEM. */
int symbol_overlay_decide(SymbolOverlay *overlay);

/* Fills in the lines of `ret`. Returns whether the location has new ones, or -ENOMEM. */
int symbol_overlay_find(SymbolOverlay *overlay, const LocationHead *location, ProfileDetail detail,
                        ProfileLocation *ret);
