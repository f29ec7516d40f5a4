#include "base/paths.h"

const char installed_bin_directory[] = PROFD_BINDIR;
const char installed_sbin_directory[] = PROFD_SBINDIR;
const char installed_libexec_directory[] = PROFD_LIBEXECDIR;
const char installed_config_file[] = PROFD_SYSCONFDIR "/profd/profd.conf";
