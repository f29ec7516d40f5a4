/* Selects the architecture. Everything that depends on it lives in arch/. */
#pragma once

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#include "bpf/arch/x86_64.h"
#define ARCH_CODE_HEADER "bpf/arch/x86_64_code.h"
#define ARCH_CALLS_HEADER "bpf/arch/x86_64_calls.h"
#elif defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#include "bpf/arch/arm64.h"
#define ARCH_CODE_HEADER "bpf/arch/arm64_code.h"
#define ARCH_CALLS_HEADER "bpf/arch/arm64_calls.h"
#else
#error "profd has no support for this architecture: bpf/arch/ shows what one needs"
#endif

#define ARCH_REGISTER_BIT(number) ((ArchRegisterSet)1 << (number))

/* Whether a call leaves its return address in a register, and not on the stack. */
#define ARCH_HAS_LINK_REGISTER (ARCH_LINK < ARCH_REGISTER_COUNT)
#define ARCH_LINK_BIT ((ArchRegisterSet)ARCH_HAS_LINK_REGISTER << ARCH_LINK % ARCH_REGISTER_COUNT)
