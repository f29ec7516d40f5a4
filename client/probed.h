/* Finds and opens the files that a recording is to probe: those that were named, and those that its programs will use.
 */
#pragma once

#include "client/arguments.h"
#include "schema/wire.h"

typedef struct Probed {
    ARRAY(struct ProbedEntry) entries;
    ARRAY(Profd__ProbedFile *) files; /* for the request */
    IntArray fds;
} Probed;

/* Fills a zeroed one, which is to be released in any case. `pids` are those that run already. */
int probed_find(const Arguments *arguments, const IdArray *pids, const IntArray *cgroup_fds, Probed *probed,
                Error *error);
void probed_release(Probed *probed);

/* Whether --sources has this one. */
bool sources_have(const Arguments *arguments, const char *name);
