/* What is kept of a program's arguments. */
#include "tests/unit/unit.h"

#include "decode/command_line.h"

/* Words are parted by |. */
static void expect_command(const CommandPolicy *policy, const char *words, const char *expected)
{
    SCOPED(buffer_release) Buffer arguments = {0}, command = {0};
    for (const char *at = words; *at; at++)
        buffer_append(&arguments, *at == '|' ? "" : at, 1);
    command_line_describe(policy, buffer_text(&arguments), arguments.size + 1, &command);
    assert_string_equal(buffer_text(&command), expected);
}

TEST(only_the_program_its_script_and_the_names_of_flags_are_kept)
{
    static const char *const cases[][2] = {
        {"/usr/bin/mysql|-uroot|-pX1Y2|--host=X1Y2|--batch|X1Y2", "mysql -u -p --host --batch"},
        {"tool|--password|--X1Y2|--verbose|--|--X1Y2", "tool --password --verbose"},
        {"tool|-9X1Y2|--X1Y2 and more|--a:X1Y2", "tool"},
        {"postgres: alice shop X1Y2 idle", "postgres"},
        {"-bash", "bash"},
        {"python3.12|-u|-W|X1Y2|/srv/job.py|X1Y2.py", "python3.12 -u -W /srv/job.py"},
        {"python3|-m|http.server|X1Y2", "python3 -m http.server"},
        {"python3|/usr/bin/gunicorn|X1Y2", "python3 /usr/bin/gunicorn"},
        {"python3|-c|X1Y2|X1Y2.py", "python3 -c"},
        {"python3|-|X1Y2", "python3"},
        {"node|--token|X1Y2.js|--unknown|X1Y2|X1Y2", "node --token --unknown"},
        {"node|--max-old-space-size=X1Y2|server.js", "node --max-old-space-size server.js"},
        {"node|--eval|X1Y2.js", "node --eval"},
        {"java|-Xmx4g|-Dkey=X1Y2|-cp|X1Y2|com.shop.Main|X1Y2", "java -X -D -cp com.shop.Main"},
        {"java|-jar|/opt/shop.jar|--pw=X1Y2", "java -jar /opt/shop.jar --pw"},
        {"bash|-ec|X1Y2|X1Y2", "bash -e"},
        {"sh|-s|X1Y2", "sh -s"},
        {"bash|-e|backup|X1Y2", "bash -e backup"},
        {"perl|https://user:X1Y2@host/x.pl", "perl"},
        {"perl|-Ilib|script/tool|-p|X1Y2", "perl -I -p"},
        {"python3|-um|tool|-P|X1Y2", "python3 -u -P"},
        {"python3|-mtool|--user=bob|X1Y2", "python3 -m --user"},
        {"python3|-W|ignore|/usr/bin/tool|-m|X1Y2", "python3 -W -m"},
        {"node|-r|dotenv/config|dist/cli|--env=prod|X1Y2", "node -r --env"},
        {"node|--use-keychain|dist/cli|--env=prod|X1Y2", "node --use-keychain --env"},
        {"bash|-euo|pipefail|deploy|-a|X1Y2", "bash -e -a"},
        {"java|--unknown|com.shop.Main|-client-secret|X1Y2", "java --unknown -c"},
        {"java|--add-modules|all|-jar|shop.jar|X1Y2", "java --add-modules -jar shop.jar"},
        {"java|--module=shop/com.shop.Main|X1Y2", "java --module"},
        {"shred|X1Y2", "shred"},
        {"", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_command(&(CommandPolicy){0}, cases[i][0], cases[i][1]);
}

TEST(a_named_flag_keeps_its_value_and_no_other_flag_does)
{
    CommandPolicy policy = {.kept_flags = {(char *[]){"--port", "-j"}, 2, 2}};
    expect_command(&policy, "make|--port|80|X1Y2|--port=81|--port-key=X1Y2|-j4|-j|5",
                   "make --port 80 --port=81 --port-key -j4 -j 5");
}

TEST(a_word_that_was_cut_is_left_out_and_a_command_has_a_limit)
{
    SCOPED(buffer_release) Buffer arguments = {0}, command = {0};
    command_line_describe(&(CommandPolicy){0}, "sh\0--X1Y2", 9, &command);
    assert_string_equal(buffer_text(&command), "sh");
    for (int i = 0; i < 1000; i++)
        buffer_append(&arguments, "--long", sizeof "--long");
    buffer_clear(&command);
    command_line_describe(&(CommandPolicy){0}, buffer_text(&arguments), arguments.size, &command);
    assert_in_range(command.size, COMMAND_MAX_BYTES - 1, COMMAND_MAX_BYTES);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_program_its_script_and_the_names_of_flags_are_kept),
        cmocka_unit_test(a_named_flag_keeps_its_value_and_no_other_flag_does),
        cmocka_unit_test(a_word_that_was_cut_is_left_out_and_a_command_has_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
