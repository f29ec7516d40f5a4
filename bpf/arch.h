/* Selects the architecture. Everything that depends on it lives in arch/. */
#pragma once

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#include "bpf/arch/x86_64.h"
#define ARCH_CODE_HEADER "bpf/arch/x86_64_code.h"
#define ARCH_JVM_HEADER "bpf/arch/x86_64_jvm.h"
#else
#error "profd has no support for this architecture: bpf/arch/ shows what one needs"
#endif
