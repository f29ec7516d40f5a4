// mangled SECONDS: a method of a template in a namespace.
#include "spin.h"

namespace shop
{
template <typename Item> struct Basket {
    FRAME void total(double seconds) const
    {
        SPIN(seconds);
    }
};
} // namespace shop

int main(int, char **argv)
{
    shop::Basket<int>().total(seconds_from(argv[1]));
    return 0;
}
