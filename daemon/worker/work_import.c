#include "base/io.h"
#include "base/proto.h"
#include "import/run.h"
#include "schema/wire.h"
#include "worker/work.h"

/* A client that answers no questions has closed the socket. */
static size_t ask_client(const char *path, const char *build_id, IntArray *fds)
{
    SCOPED(buffer_release) Buffer packet = {0};
    Profd__FileWanted wanted = PROFD__FILE_WANTED__INIT;
    wanted.path = (char *)path;
    wanted.build_id = (char *)build_id;
    proto_append(&packet, &wanted.base);
    uint8_t vouched = 0;
    if (packet.size && io_send(JOB_QUESTION_FD, packet.bytes, packet.size, NULL) > 0)
        io_receive(JOB_QUESTION_FD, &vouched, 1, fds);
    return vouched;
}

int work_import(const char *format, Error *error)
{
    return import_run(format, STDIN_FILENO, &(CodeFileOpener){ask_client}, STDOUT_FILENO, error);
}
