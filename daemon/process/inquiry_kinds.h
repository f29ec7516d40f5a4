/* The code of each kind of inquiry. */
#pragma once

#include "jobs/inquiry.h"

extern const InquiryMethods *const inquiry_kinds[INQUIRY_KIND_COUNT];
