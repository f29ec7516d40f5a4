/* The formats of query --function. Each returns 0 or -ENOMEM, and takes an export that has no tree. */
#pragma once

#include "export/export.h"
#include "model/profile/function_view.h"

/* For each of the view's lines, `line_ends` gets the number of bytes that are written before the end of its row. */
int function_view_write_text(const Export *export, const FunctionView *view, IdArray *line_ends);
int function_view_write_json(const Export *export, const FunctionView *view);
