/*
 * The names of users, from a copy of /etc/passwd that the whole process shares. Other name services are not asked: they
 * may block, and would bring network code into the daemon. Any thread may call these.
 */
#pragma once

#include "base/macros.h"

#define USER_NAMES_DIRECTORY "/etc"
#define USER_NAMES_FILE "passwd"

/* Renews the copy. It may block. The old one stays if the file cannot be read. */
void user_names_read(void);

/* A number that changes whenever the copy does. */
unsigned user_names_version(void);

/* A user's name, or else the number. It never waits for the file. */
void user_names_find(uint32_t uid, char *name, size_t capacity);
