/* scopes SECONDS: inlined functions with internal linkage, whose own names are alike. Each spins that long. */
#include "spin.h"

#define INLINED __attribute__((always_inline))

namespace reader
{
static inline INLINED void next(double seconds)
{
    SPIN(seconds);
}
} // namespace reader

namespace writer
{
static inline INLINED void next(double seconds)
{
    SPIN(seconds);
}

extern "C" inline INLINED void flush_all(double seconds)
{
    SPIN(seconds);
}

template <typename Work> inline INLINED void repeat(Work work)
{
    work();
}
} // namespace writer

namespace
{
struct Queue {
    struct Cursor;
};

struct Queue::Cursor {
    static void next(double seconds);
};

inline INLINED void Queue::Cursor::next(double seconds)
{
    SPIN(seconds);
}
} // namespace

FRAME void load(double seconds)
{
    {
        auto first = [](auto length) INLINED { SPIN(length); };
        first(seconds);
    }
    [=]() INLINED { SPIN(2 * seconds); }();
}

static FRAME void save(double seconds)
{
    writer::repeat([=]() INLINED { SPIN(seconds); });
}

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? seconds_from(argv[1]) : 0;
    reader::next(seconds);
    writer::next(seconds);
    writer::flush_all(seconds);
    Queue::Cursor::next(seconds);
    load(seconds);
    save(seconds);
    return 0;
}
