/* Hardware that QEMU does not have, for Debian's 6.1. The guest is thrown away, so nothing is ever taken down. */
#pragma once

#include "requests.h"

int pmus_register(void);
void pmus_tag(const Request *request);

int gpu_register(void);
long gpu_serve(unsigned int command, const Request *request);
