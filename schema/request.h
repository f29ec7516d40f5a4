/* What the requests that read the store have in common. */
#pragma once

#include "profd.pb-c.h"

/* Where a request has its selection, which may be unset. NULL for another kind, and for one that lacks its query. */
Profd__Selection **request_selection(Profd__Request *request);
