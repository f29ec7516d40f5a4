/* Web pages that load nothing: the style and the scripts are put into them. */
#pragma once

#include <stdio.h>

/* Writes a page up to its next mark, a comment that holds {NAME}, and returns what follows that; NULL at the end. */
const char *page_write_part(const char *page, FILE *out);

/* What all pages with a flame graph share. */
void page_write_style(FILE *out);
void page_write_scripts(FILE *out);
