/* What the two readers of DRM devices share. */
#pragma once

#include "source/gpu/driver.h"

/* The id of the device behind a node such as card0 or renderD128: its PCI address, or its name on its bus. */
ShortText drm_device_id(const char *sysfs, const char *node);
