#include "decode/runtimes/validators.h"

#include "decode/runtimes/jit_event.h"
#include "decode/runtimes/place_event.h"
#include "decode/runtimes/python_code.h"
#include "decode/runtimes/script_code.h"

static bool (*const validators[RUNTIME_KIND_COUNT])(const RuntimeRecord *record) = {
    [RUNTIME_CPYTHON] = python_code_is_valid, [RUNTIME_HOTSPOT] = place_event_is_valid,
    [RUNTIME_V8] = place_event_is_valid,      [RUNTIME_PERL] = script_code_is_valid,
    [RUNTIME_PHP] = script_code_is_valid,     [RUNTIME_RUBY] = script_code_is_valid,
    [RUNTIME_DOTNET] = place_event_is_valid,  [RUNTIME_JIT] = jit_event_is_valid,
};

bool runtime_event_is_valid(const RecordHeader *event)
{
    const RuntimeRecord *record = (const void *)event;
    if (event->size < sizeof *record || record->runtime >= RUNTIME_KIND_COUNT || !validators[record->runtime])
        return false;
    return validators[record->runtime](record);
}
