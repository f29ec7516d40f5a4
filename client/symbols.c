/* profctl symbols add. */
#include <fcntl.h>

#include "base/log.h"
#include "base/text.h"
#include "client/commands.h"

static int add(Link *link, char *path, Error *error)
{
    SCOPED(fd_close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return error_set(error, -errno, "cannot open %s: %m", path);
    char clean[512];
    text_clean(path, clean, sizeof clean);
    Profd__AddSymbols symbols = PROFD__ADD_SYMBOLS__INIT;
    symbols.path = clean;
    Profd__Request request = PROFD__REQUEST__INIT;
    request.command_case = PROFD__REQUEST__COMMAND_ADD_SYMBOLS;
    request.add_symbols = &symbols;
    int r = link_send(link, &request, &(IntArray){&fd, 1, 0}, error);
    if (r < 0)
        return r;
    return answer_receive(link, NULL, error);
}

/* One file that is refused does not keep the others out. */
int command_symbols(const Arguments *arguments, Error *error)
{
    const Words *operands = &arguments->operands;
    if (operands->count < 2 || !string_equal(operands->items[0], "add"))
        return error_set(error, -EINVAL, "give the debug files to add, as in: profctl symbols add server.debug");
    SCOPED(link_close) Link link = LINK_CLOSED;
    int r = link_open(arguments->socket, arguments->db, &link, error);
    if (r < 0)
        return r;
    int status = 0;
    for (size_t i = 1; i < operands->count; i++)
        if (add(&link, operands->items[i], error) < 0) {
            log_error("%s", error->message);
            status = EXIT_FAILURE;
        }
    return status;
}
