/* Where make install puts things. Only paths.c is compiled with them, so another PREFIX rebuilds nothing else. */
#pragma once

extern const char installed_bin_directory[], installed_sbin_directory[], installed_libexec_directory[],
    installed_config_file[];
