/* For profd --check. Only the gateway can read a selector or a URL, so one is started that sends nothing. */
#pragma once

#include "server/config/gateway_config.h"

/* It reads none of the files that the settings name. SIGCHLD has to be blocked. */
int push_check_settings(const PushConfig *push, Error *error);
