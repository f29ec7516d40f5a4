#include "worker/work.h"

int work_import(UNUSED const char *format, Error *error)
{
    return error_set(error, -EINVAL, "there is no importer");
}
