/* The targets for the memory of a language runtime, which its user can fill with anything. */
#include "tests/fakes/saved_state.h"
#include "tests/fuzz/rig.h"
#include "tests/fuzz/targets.h"

bool fuzz_state(Cursor input, const char *variant)
{
    static const char *const names[RUNTIME_KIND_COUNT] = {
        [RUNTIME_HOTSPOT] = "frozen", [RUNTIME_V8] = "v8",         [RUNTIME_PERL] = "perl", [RUNTIME_PHP] = "php",
        [RUNTIME_RUBY] = "ruby",      [RUNTIME_DOTNET] = "dotnet", [RUNTIME_GO] = "go"};
    RuntimeKind kind = 0;
    while (!names[kind] || !string_equal(names[kind], variant))
        kind++;

    SCOPED(buffer_release) Buffer frames = {0};
    if (size_of(input) < sizeof(SavedState))
        return false;
    REQUIRE(state_read(input, kind, &frames));
    return frames.size;
}
