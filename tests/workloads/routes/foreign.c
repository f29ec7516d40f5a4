/* The C half of the routes through cgo. */
void calledBack(void); // NOLINT(readability-identifier-naming): Go's name
void c_outer(int calls_back);
void movedBack(int side); // NOLINT(readability-identifier-naming): likewise
void c_moving(int side);

static volatile unsigned long sink;

static __attribute__((noinline)) void c_leaf(void)
{
    for (int i = 0; i < 200000; i++)
        sink += (unsigned long)i;
}

void c_outer(int calls_back)
{
    if (calls_back)
        calledBack();
    else
        c_leaf();
    sink++;
}

void c_moving(int side)
{
    movedBack(side);
    sink++;
}
