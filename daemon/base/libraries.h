/* The libraries that the sources heap and ros2 probe without being told to, by the names of their files. */
#pragma once

#include <sys/stat.h>

#include "base/macros.h"

bool library_is_probed(const char *path, bool for_heap, bool for_ros);

/* Whether probes in these two would be the same ones. Containers may see one file on different devices. */
bool library_is_same(const struct stat *a, const struct stat *b);
