/* The files that a request for a recording wants probed. */
#pragma once

#include "schema/wire.h"
#include "source/source.h"

/* Checks them, copies them with their descriptors into the options' `probing`, and turns spans on for a function. */
int probed_files_read(const Profd__Record *request, const int *fds, SourceOptions *sources, Error *error);

void probed_files_release(Probing *probing, Pool *readers);
