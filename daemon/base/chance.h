/* Random numbers for sampling. They differ in each process, and are no secrets. */
#pragma once

/* Evenly from 0 up to, but not including, 1. */
double chance_draw(void);
