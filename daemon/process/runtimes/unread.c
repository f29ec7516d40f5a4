/* LuaJIT and Erlang, whose frames profd cannot read. Their code gets a name by which an answer can say so. */
#include "model/runtime_notes.h"
#include "process/runtimes/code_maker.h"

static Runtime *unread_create(void)
{
    return calloc(1, sizeof(Runtime));
}

static void unread_free(Runtime *runtime)
{
    free(runtime);
}

static GeneratedStep step(Runtime *runtime, const CodeMaker *maker, const char *note, Lookup *lookup, uint64_t address)
{
    bool was_known = address_space_find(lookup->space, address)->maker == maker->kind;
    MakerVerdict verdict = code_maker_check(maker, lookup, address);
    if (verdict != MAKER_IS_THIS)
        return verdict == MAKER_IS_AWAITED ? GENERATED_STUCK : GENERATED_UNKNOWN;
    if (!was_known)
        binaries_report(runtime->resolver->binaries, "%s", note);
    return GENERATED_IF_NAMED;
}

static bool is_luajit(const char *path)
{
    return string_after(path_base(path), "luajit") || string_after(path_base(path), "libluajit");
}

static bool is_erlang(const char *path)
{
    return string_after(path_base(path), "beam.");
}

static GeneratedStep luajit_step(Runtime *runtime, Lookup *lookup, const GeneratedFrame *frame, UNUSED Stack *stack)
{
    return step(runtime, &(CodeMaker){.kind = RUNTIME_LUAJIT, .is_its_file = is_luajit}, LUA_NOTE, lookup,
                frame->address);
}

static GeneratedStep erlang_step(Runtime *runtime, Lookup *lookup, const GeneratedFrame *frame, UNUSED Stack *stack)
{
    return step(runtime, &(CodeMaker){.kind = RUNTIME_ERLANG, .is_its_file = is_erlang}, ERLANG_NOTE, lookup,
                frame->address);
}

const RuntimeModule runtime_luajit = {unread_create, unread_free, luajit_step, .unnamed_code = UNNAMED_LUAJIT_CODE};
const RuntimeModule runtime_erlang = {unread_create, unread_free, erlang_step, .unnamed_code = UNNAMED_ERLANG_CODE};
