/* The stalls, the throttling and the I/O of each service, from the files of its cgroup. */
#pragma once

#include "process/labeler.h"
#include "source/pressure/rates.h"
#include "source/scope.h"

typedef struct CgroupReader {
    StringArray tops; /* the folders of the scope */
    Map known;
    Labeler labeler;
    Buffer text;
} CgroupReader;

/* Fills a zeroed one. A scope of pids has no cgroups of its own. 0 or -ENOMEM. */
int cgroup_reader_open(CgroupReader *reader, const Scope *scope, const char *sysfs);
void cgroup_reader_release(CgroupReader *reader);

void cgroup_reader_read(CgroupReader *reader, Rates *rates, Buffer *events);
