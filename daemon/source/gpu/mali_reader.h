/* The two interfaces through which kbase gives a Mali's counters: vinstr, and the newer kinstr_prfcnt. */
#pragma once

#include "source/gpu/mali_chip.h"

#define KBASE_IOCTL 0x80

/* One counter in one sample, summed over the cores or the slices. */
typedef struct MaliSum {
    MaliCounter counter;
    uint64_t value;
    bool is_known; /* not if the chip lacks it, or if it has overflowed */
} MaliSum;

/* Set the first member to -1, and zero the rest. */
typedef struct MaliReader {
    int fd;
    const uint8_t *ring;
    size_t ring_bytes;
    size_t step;                       /* the bytes of a sample; for kinstr_prfcnt, of an item */
    uint16_t values[MALI_BLOCK_COUNT]; /* in a block of each kind */
} MaliReader;

typedef struct MaliInterface {
    const char *name;
    int (*open)(MaliReader *reader, int device_fd, const MaliChip *chip);
    /* Samples now, and fills in what has been counted since the last sample. */
    int (*sample)(MaliReader *reader, const MaliChip *chip, MaliSum *sums, size_t count);
} MaliInterface;

extern const MaliInterface mali_vinstr, mali_kinstr;

int mali_reader_map(MaliReader *reader, size_t bytes);

/* Waits until a sample is there. */
int mali_reader_await(const MaliReader *reader);
void mali_reader_close(MaliReader *reader);
