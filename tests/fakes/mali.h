/*
 * A Mali behind Arm's kbase driver, with manual sampling only. It gives out the file `gpuprops` as its properties,
 * and never reads it: its shape is in the plan.
 *   mali MAJOR, mali.minor N   the device exists, with that version: 11 or 10 for JM, 1 for CSF
 *   mali.cores MASK, mali.slices N, mali.values N (in a block: 64 or 128)
 *   mali.B.I N       counter I of block type B gains N a second, in unequal parts over the block's instances;
 *                    by default (B + 1) * 1000000 + I * 1000
 *   mali.saturate 1  the samples have overflowed
 *   mali.flags N     of kinstr_prfcnt's samples
 *   mali.buffers N   vinstr has memory for no more
 *   mali.hwver N     vinstr's layout
 *   mali.mute 1      no sample arrives
 *   mali.open_errno, mali.flags_errno, mali.setup_errno, mali.dump_errno
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The device or a reader. */
typedef struct MaliFile MaliFile;

int mali_open(MaliFile **ret);
void mali_close(MaliFile *file);

/* An eventfd that is readable while a sample waits. The caller closes it. */
int mali_fd(const MaliFile *file);

/* Returns the result or a negative errno. A request that makes a reader also sets *ret_reader. */
int mali_ioctl(MaliFile *file, uint32_t request, void *argument, MaliFile **ret_reader);

/* Returns the descriptor to map in the reader's place, or a negative errno. */
int mali_mapping(const MaliFile *file, size_t size, int protection, int64_t offset);
