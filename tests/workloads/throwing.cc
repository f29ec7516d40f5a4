/* Exceptions that pass through probed functions and marks, and C++'s ways to allocate. It prints what it caught. */
#include <cstdio>
#include <new>
#include <stdexcept>

#include "../../client/profd.h"

static int unwound;
static void *volatile held;

struct Guard {
    ~Guard()
    {
        unwound++;
    }
};

namespace robot
{
[[gnu::noinline]] int check(int value)
{
    Guard guard;
    if (value % 4 == 0)
        throw std::range_error("a multiple of four");
    return value;
}

template <typename Number> [[gnu::noinline]] Number relay(Number value)
{
    PROFD_SPAN("relay");
    return check((int)value) + 1;
}
} // namespace robot

struct alignas(128) Wide {
    char bytes[256];
};

/* 4 blocks of 4,360 bytes in all stay. */
[[gnu::noinline]] static void make_objects()
{
    held = new long;
    held = new char[4000];
    held = new (std::nothrow) char[96];
    held = new Wide;
    delete (long *)(held = new long);
    delete[](char *)(held = new char[500]);
    delete (Wide *)(held = new Wide);
}

int main(int argc, char **)
{
    long caught = 0, sum = 0;
    for (int i = 0; i < 100 * argc; i++)
        try {
            sum += i % 2 ? robot::relay(i) : robot::relay((long)i);
        } catch (const std::range_error &) {
            caught++;
        }
    try {
        held = new char[(size_t)argc << 60];
    } catch (const std::bad_alloc &) {
        caught++;
    }
    make_objects();
    printf("%ld %ld %d\n", caught, sum, unwound);
}
