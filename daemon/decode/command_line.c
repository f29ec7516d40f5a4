#include "decode/command_line.h"

#include <ctype.h>

#define FLAG_MAX_BYTES 48
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

typedef struct Interpreter {
    const char *name;          /* a version may follow */
    const char *code_letters;  /* flags that bring the program in place of a script */
    const char *plain_letters; /* flags that take no value */
    const char *script_flags;  /* whose value is what runs, each between blanks */
    const char *plain_flags;   /* longer ones that take no value, by their starts, each after a blank */
    const char *endings;       /* of scripts, each between blanks */
} Interpreter;

#define SHELL(name)                                                                                                    \
    {                                                                                                                  \
        name, "cs", "aefhilmnuvx", "", " --login --posix --norc --noprofile", " .sh .bash "                            \
    }

static const Interpreter interpreters[] = {
    {"python", "c", "bBdEiIOPqRsSuvx", " -m ", "", " .py .pyc "},
    {"pypy", "c", "bBdEiIOPqRsSuvx", " -m ", "", " .py .pyc "},
    {"node", "ep", "", "", " --no- --enable- --expose- --trace-warnings", " .js .mjs .cjs .ts "},
    {"ruby", "e", "adlnpvw", "", " --yjit --jit", " .rb "},
    {"perl", "eE", "alnpstTuUwW", "", "", " .pl "},
    {"php", "rRBE", "nq", " -f ", "", " .php .phar "},
    {"lua", "e", "", "", "", " .lua "},
    {"java", "", "", " -jar -m --module ", " -X -D -server -client -ea -da -verbose -agent -javaagent --enable-preview",
     " .java .jar "},
    {"dotnet", "", "", "", "", " .dll "},
    SHELL("sh"),
    SHELL("bash"),
    SHELL("dash"),
    SHELL("zsh"),
    SHELL("ksh"),
};

/* Their values are known to be no scripts, so what follows those is. */
static const char class_path_flags[] = " -cp -classpath --class-path --module-path --add-opens --add-exports ";

/* What the word before says of the next. */
typedef enum Expectation {
    EXPECTS_ANYTHING,
    EXPECTS_PERHAPS_VALUE,
    EXPECTS_VALUE,
    EXPECTS_SECRET, /* even if it starts with a dash */
    EXPECTS_KEPT_VALUE,
    EXPECTS_SCRIPT,
} Expectation;

typedef struct CommandReader {
    const CommandPolicy *policy;
    const Interpreter *interpreter; /* until its script has been passed */
    bool may_have_passed_script;    /* the flags that follow may then be the script's own */
    Expectation expectation;
    Buffer *out;
    size_t start;
} CommandReader;

static void keep(CommandReader *reader, const char *word, size_t length)
{
    size_t used = reader->out->size - reader->start;
    if (!length || used + 1 >= COMMAND_MAX_BYTES)
        return;
    buffer_append(reader->out, " ", used > 0);
    buffer_append(reader->out, word, MINIMUM(length, COMMAND_MAX_BYTES - used - 1));
}

static bool list_has(const char *list, const char *word)
{
    size_t length = strlen(word);
    for (const char *blank = list; (blank = strchr(blank, ' ')); blank++)
        if (length && strncmp(blank + 1, word, length) == 0 && blank[1 + length] == ' ')
            return true;
    return false;
}

static bool list_has_start_of(const char *list, const char *word)
{
    for (const char *blank = list; (blank = strchr(blank, ' ')); blank++)
        if (strncmp(blank + 1, word, strcspn(blank + 1, " ")) == 0)
            return true;
    return false;
}

/* A server may have replaced its arguments with a title, such as "postgres: alice shop 10.0.0.7 idle". */
static void take_program(CommandReader *reader, const char *word)
{
    size_t length = strcspn(word, " :=");
    const char *slash = memrchr(word, '/', length), *name = slash ? slash + 1 : word + (*word == '-');
    length -= MINIMUM(length, (size_t)(name - word));
    keep(reader, name, length);
    for (const Interpreter *known = interpreters; known < interpreters + COUNT_OF(interpreters); known++) {
        const char *version = string_after(name, known->name);
        if (version && (!*version || isdigit((unsigned char)*version) || string_equal(version, "js")))
            reader->interpreter = known;
    }
}

static bool may_take_secret(const char *name)
{
    static const char *const parts[] = {"pass", "pw", "secret", "token", "key", "auth", "cred"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strcasestr(name, parts[i]))
            return true;
    return strlen(name) == 2 && strchr("pPawk", name[1]);
}

/* Returns whether the operator has named this flag. Its value follows at once, after "=", or as the next word. */
static bool take_kept_flag(CommandReader *reader, const char *word)
{
    ARRAY_EACH(flag, &reader->policy->kept_flags) {
        const char *rest = string_after(word, *flag);
        if (!rest || (*rest && *rest != '=' && strlen(*flag) > 2))
            continue;
        keep(reader, word, strlen(word));
        reader->expectation = *rest ? EXPECTS_ANYTHING : EXPECTS_KEPT_VALUE;
        return true;
    }
    return false;
}

static Expectation expect_of_interpreter(CommandReader *reader, const char *word)
{
    const Interpreter *interpreter = reader->interpreter;
    bool is_long = word[1] == '-';
    if (list_has(interpreter->script_flags, word))
        return EXPECTS_SCRIPT;
    if (list_has(class_path_flags, word) && !*interpreter->code_letters)
        return EXPECTS_VALUE;
    if (is_long ? string_after(word, "--eval") || string_after(word, "--print") || string_after(word, "--module=")
                : strpbrk(word, interpreter->code_letters) != NULL) {
        reader->interpreter = NULL;
        return EXPECTS_SECRET;
    }
    if (strchr(word, '=') || list_has_start_of(interpreter->plain_flags, word) ||
        (!is_long && !word[1 + strspn(word + 1, interpreter->plain_letters)]))
        return EXPECTS_ANYTHING;
    reader->may_have_passed_script |= !is_long && strlen(word) > 2; /* as in -mhttp.server */
    return may_take_secret(word) ? EXPECTS_SECRET : EXPECTS_PERHAPS_VALUE;
}

/* After a single dash, all but the first letter may be a value, as in -phunter2. */
static void take_flag(CommandReader *reader, const char *word)
{
    if (take_kept_flag(reader, word))
        return;
    size_t length = strspn(word, NAME_CHARACTERS);
    bool is_name = length <= FLAG_MAX_BYTES && (!word[length] || word[length] == '=');
    if (reader->interpreter)
        reader->expectation = expect_of_interpreter(reader, word);
    else
        reader->expectation = !word[length] && may_take_secret(word) ? EXPECTS_SECRET : EXPECTS_PERHAPS_VALUE;

    if (word[1] == '-' || reader->expectation == EXPECTS_SCRIPT || reader->expectation == EXPECTS_VALUE)
        keep(reader, word, is_name ? length : 0);
    else if (isalpha((unsigned char)word[1]))
        keep(reader, word, 2);
}

/* If the flag before it may have taken it, then it and all later words count as the script only by their ending. */
static void take_operand(CommandReader *reader, const char *word, Expectation expectation)
{
    if (!reader->interpreter || expectation == EXPECTS_VALUE)
        return;
    const char *ending = strrchr(word, '.');
    bool is_certain =
        !reader->may_have_passed_script && (expectation == EXPECTS_ANYTHING || expectation == EXPECTS_SCRIPT);
    if (!is_certain && !(ending && list_has(reader->interpreter->endings, ending))) {
        reader->may_have_passed_script = true;
        return;
    }
    if (!strpbrk(word, "=:@"))
        keep(reader, word, strlen(word));
    reader->interpreter = NULL;
}

static void take_word(CommandReader *reader, const char *word)
{
    Expectation expectation = EXCHANGE(reader->expectation, EXPECTS_ANYTHING);
    reader->may_have_passed_script |= expectation == EXPECTS_SECRET;
    if (expectation == EXPECTS_SECRET)
        reader->expectation = *word == '-' && may_take_secret(word) ? EXPECTS_SECRET : EXPECTS_PERHAPS_VALUE;
    else if (string_equal(word, "-")) /* the script is on standard input */
        reader->interpreter = NULL;
    else if (*word == '-')
        take_flag(reader, word);
    else if (expectation == EXPECTS_KEPT_VALUE)
        keep(reader, word, strlen(word));
    else
        take_operand(reader, word, expectation);
}

void command_line_describe(const CommandPolicy *policy, const char *arguments, size_t size, Buffer *out)
{
    CommandReader reader = {.policy = policy, .out = out, .start = out->size};
    const char *word = arguments;
    for (const char *end; size && (end = memchr(word, '\0', size - (size_t)(word - arguments))); word = end + 1) {
        if (policy->detail == COMMANDS_WHOLE)
            keep(&reader, word, strlen(word));
        else if (word == arguments)
            take_program(&reader, word);
        else if (string_equal(word, "--")) /* no flag follows */
            return;
        else
            take_word(&reader, word);
    }
}
