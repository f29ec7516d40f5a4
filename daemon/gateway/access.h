/* Who may ask. */
#pragma once

#include "gateway.pb-c.h"
#include "gateway/exchange.h"

/* -EACCES without the right token. Where that is waived, -EPERM for a Host that is not this machine. */
int access_check(const Profd__GatewaySetup__Http *setup, const Exchange *exchange, Error *error);
