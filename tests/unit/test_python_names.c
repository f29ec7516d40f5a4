/* A Python function is named after its module, also where the module's globals do not tell its name. */
#include "tests/unit/unit.h"

#include "decode/runtimes/python_code.h"

TEST(a_function_has_its_module_s_whole_name)
{
    static const struct {
        const char *source, *imported_as, *expected;
    } cases[] = {
        {"/srv/7/shop/orders/views.py", "shop.orders.views", "shop.orders.views.f"},
        {"/srv/7/settings.py", "settings", "settings.f"},
        {"/usr/lib/python3.11/xml/dom/__init__.py", "xml.dom", "xml.dom.f"},
        {"views.py", "orders.views", "orders.views.f"},
        {"/srv/7/manage.py", "__main__", "manage.f"},
        {"/srv/7/manage.py", "__mp_main__", "manage.f"},
        {"/srv/7/shop/__main__.py", "__main__", "shop.__main__.f"},
        {"/usr/lib/python3.11/http/server.py", "__main__", "http.server.f"},
        {"/usr/lib/python3.11/_pydecimal.py", "decimal", "_pydecimal.f"},
        {"/v/lib/python3.12/site-packages/a/b/c.py", "", "a.b.c.f"},
        {"/srv/7/plugins/mail/main.py", "plugin_3", "mail.main.f"},
        {"./main.py", "a password", "main.f"},
        {"/main.py", "", "main.f"},
        {"<frozen importlib._bootstrap>", "_frozen_importlib", "importlib._bootstrap.f"},
        {"<string>", "__main__", "<string>.f"},
        {"", "", "f"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(buffer_release) Buffer name = {0};
        python_name_qualify("f", cases[i].source, cases[i].imported_as, &name);
        assert_string_equal(buffer_text(&name), cases[i].expected);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_function_has_its_module_s_whole_name)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
