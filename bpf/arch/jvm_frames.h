/* Selects this architecture's knowledge of HotSpot's frames. Host only. */
#pragma once

#if defined(__x86_64__)
#include "bpf/arch/x86_64_jvm.h"
#elif defined(__aarch64__)
#include "bpf/arch/arm64_jvm.h"
#else
#error "HotSpot's frames are not known for this architecture: x86_64_jvm.h shows what is needed"
#endif
