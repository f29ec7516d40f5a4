/*
 * resident: locks itself into memory, so that it runs on when its file system hangs, prints "ready", and then spends
 * a little of every moment in main, outer and inner.
 *
 * resident FILE: the same, but it spends the time in generated code, and says as a HotSpot does that its structures
 * are in a mapping of FILE, which it never touches. It has to be called libjvm.so.
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

#define PAGE_BYTES 4096

#ifdef AS_JVM
void *gHotSpotVMStructs, *gHotSpotVMTypes;
unsigned long gHotSpotVMStructEntryArrayStride, gHotSpotVMStructEntryTypeNameOffset,
    gHotSpotVMStructEntryFieldNameOffset, gHotSpotVMStructEntryTypeStringOffset, gHotSpotVMStructEntryOffsetOffset,
    gHotSpotVMStructEntryAddressOffset, gHotSpotVMTypeEntryArrayStride, gHotSpotVMTypeEntryTypeNameOffset,
    gHotSpotVMTypeEntrySizeOffset;
#endif

SPINNER(inner)
CALLER(outer, inner)

extern const char __start_copied[], __stop_copied[];

FRAME __attribute__((section("copied"), used)) void count(double unused)
{
    (void)unused;
    for (unsigned round = 0; round < 2000000; round++)
        __asm__ volatile("");
}

static void *generate_code(void)
{
    char *code = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code == MAP_FAILED)
        err(1, "mmap");
    memcpy(code, __start_copied, (size_t)(__stop_copied - __start_copied));
    __builtin___clear_cache(code, code + PAGE_BYTES);
    return code;
}

int main(int argc, char **argv)
{
    if (mlockall(MCL_CURRENT) < 0)
        err(1, "mlockall");
    void (*work)(double) = outer;
    if (argc > 1) {
        void *structures = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_PRIVATE, open(argv[1], O_RDONLY), 0);
        if (structures == MAP_FAILED)
            err(1, "%s", argv[1]);
#ifdef AS_JVM
        gHotSpotVMStructs = structures;
#endif
        work = generate_code();
    }
    puts("ready");
    fflush(stdout);
    for (;;) {
        work(0.001);
        usleep(20000);
    }
}
