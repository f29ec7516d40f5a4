/* The marks of a segment, and the steps that bring an empty or older one up to date. */
#pragma once

#define SEGMENT_APPLICATION_ID 0x70726664 /* "prfd" */
#define SEGMENT_VERSION 2

/* SQL that turns version N into version N + 1. Version 0 is an empty file. */
extern const char *const segment_migrations[SEGMENT_VERSION];
