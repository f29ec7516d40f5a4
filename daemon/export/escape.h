/* Writes printable UTF-8 so that it stays mere text, whoever chose it. */
#pragma once

#include <stdio.h>

/* The first `size` bytes, which end between two characters, as the content of an XML element. */
void write_xml_text(FILE *out, const char *text, size_t size);

/* A CSV field. One that a spreadsheet would run as a formula gets a ' in front. */
void write_csv_field(FILE *out, const char *text);
void write_quoted_csv_field(FILE *out, const char *text);
