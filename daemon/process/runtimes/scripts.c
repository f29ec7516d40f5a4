/* Perl, PHP and Ruby, whose frames bpf/perl.h, bpf/php.h and bpf/ruby.h read. All three send the same records. */
#include "decode/runtimes/script_code.h"
#include "model/runtime_notes.h"
#include "process/runtimes/interpreter.h"

static uint32_t position_as_line(UNUSED const CodeDescription *code, uint32_t position)
{
    return position == RUNTIME_NO_POSITION ? 0 : position;
}

static uint32_t line_in_table(const CodeDescription *code, uint32_t position)
{
    return ruby_line_of(code->lines, position);
}

static const Interpreter perl = {
    .kind = RUNTIME_PERL,
    .placement = TAIL_IN_ONE_PIECE,
    .name = "Perl",
    .known_versions = "5.36 to 5.44 with threads",
    .module = PERL_MODULE,
    .over_quota = "[perl: too many names]",
    .line_of = position_as_line,
};

static const Interpreter php = {
    .kind = RUNTIME_PHP,
    .placement = TAIL_IN_ONE_PIECE,
    .name = "PHP",
    .known_versions = "the executables of 8.2, 8.4 and 8.5 without threads",
    .module = PHP_MODULE,
    .over_quota = "[php: too many names]",
    .line_of = position_as_line,
};

static const Interpreter ruby = {
    .kind = RUNTIME_RUBY,
    .placement = TAIL_IN_ONE_PIECE,
    .name = "Ruby",
    .known_versions = "3.1 to 4.0",
    .module = RUBY_MODULE,
    .over_quota = "[ruby: too many names]",
    .line_of = line_in_table,
};

static Runtime *perl_create(void)
{
    return interpreter_create(&perl);
}

static Runtime *php_create(void)
{
    return interpreter_create(&php);
}

static Runtime *ruby_create(void)
{
    return interpreter_create(&ruby);
}

/* Code precedes the samples that need it, so none waits. */
static bool feed(Runtime *runtime, const RuntimeRecord *base)
{
    const ScriptCodeRecord *record = (const void *)base;
    SCOPED(script_code_release) ScriptCode decoded = {0};
    if (script_code_decode(record, &decoded) < 0)
        return false;

    CodeDescription code = {
        .key = {record->key, record->uid, base->runtime},
        .sent_ns = base->header.time_ns,
        .name = buffer_text(&decoded.name),
        .source = buffer_text(&decoded.source),
        .first_line = record->first_line,
        .origin = decoded.is_generated ? NAME_GENERATED : NAME_FROM_FILE,
        .lines = cursor_over(buffer_text(&decoded.lines), decoded.lines.size),
    };
    interpreter_add_code(runtime, &code);
    return false;
}

const RuntimeModule runtime_perl = {perl_create, interpreter_free, .finish = interpreter_finish, .feed = feed};
const RuntimeModule runtime_php = {php_create, interpreter_free, .finish = interpreter_finish, .feed = feed};
const RuntimeModule runtime_ruby = {ruby_create, interpreter_free, .finish = interpreter_finish, .feed = feed};
