/* The marks of a segment, and the steps that bring an empty or older one up to date. */
#pragma once

#define SEGMENT_APPLICATION_ID 0x70726664 /* "prfd" */
#define SEGMENT_FIRST_VERSION 2
#define SEGMENT_VERSION 3

/* For each version, the SQL that makes it: the first of an empty file, and any other of the version before. */
extern const char *const segment_scripts[SEGMENT_VERSION + 1];
