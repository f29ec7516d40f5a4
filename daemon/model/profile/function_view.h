/* One function of a profile, with its callers, its callees and its lines. */
#pragma once

#include "model/profile/named_paths.h"

typedef struct ViewRow {
    uint32_t name; /* among the view's names: a function, or for a line its source */
    uint32_t line; /* 0 unless it is one, and known */
    Cost self, total;
} ViewRow;

typedef ARRAY(ViewRow) ViewRows;

/*
 * A zeroed one is empty. In a recursion, callers are those of the outermost call, and callees and lines are those of
 * the innermost, so each list adds up to at most the total.
 */
typedef struct FunctionView {
    Interner names;
    bool is_found;
    size_t namesakes; /* other functions that the text would fit as well */
    ViewRow function;
    ViewRows callers, callees; /* heaviest first */
    ViewRows lines;            /* by source and number */
} FunctionView;

void function_view_release(FunctionView *view);

/* For the function of that name, or else the heaviest that has the text in its name. 0 or -ENOMEM. */
int function_view_build(const Profile *profile, const char *text, FunctionView *view);

static inline const char *function_view_name(const FunctionView *view, const ViewRow *row)
{
    return interner_key(&view->names, row->name);
}
