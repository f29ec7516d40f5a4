/* Whole reads and writes, descriptors sent over Unix sockets, and the process's surroundings. */
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <sys/un.h>

#include "base/array.h"
#include "base/buffer.h"

#define IO_MAX_FDS 16 /* in one message */

DEFINE_AUTO(FILE, fclose);
DEFINE_AUTO(DIR, closedir);

int io_write_all(int fd, const void *bytes, size_t size);

/* Appends everything up to the end of the file; -EFBIG past `limit` bytes. */
int io_read_all(int fd, size_t limit, Buffer *into);
int io_read_file(const char *path, size_t limit, Buffer *into);

/*
 * A handle is an O_PATH descriptor. It keeps a file within reach, even after its deletion, and unlike any other
 * descriptor it can be closed without a word to the file system. These two make a handle from a descriptor, and a
 * descriptor for reading from a handle. Each returns a negative errno if it fails, and may wait for the file system.
 */
int io_open_handle(int fd);
int io_read_handle(int handle);

bool io_is_handle(int fd);

/* Keeps a file that a client has sent for a worker: as a handle where that reads the same, and else as a duplicate. */
int io_keep_file(int fd);

/* A descriptor of a file in memory that holds `bytes`, positioned at its start. */
int io_memory_file(const void *bytes, size_t size);

/* Maps a whole file for reading. The caller unmaps it. */
int io_map_file(int fd, const void **ret_bytes, size_t *ret_size);

/* The same, of a copy of some bytes. */
int io_map_copy(const void *bytes, size_t size, const void **ret_bytes);

/* One sendmsg or recvmsg: the number of bytes, or a negative errno. Received descriptors are appended to `fds`. */
ssize_t io_send(int socket, const void *bytes, size_t size, const IntArray *fds);
ssize_t io_receive(int socket, void *bytes, size_t size, IntArray *fds);

/* -ENAMETOOLONG if the path does not fit. */
int io_socket_address(const char *path, struct sockaddr_un *ret);

/* Like mkdir -p; only the last directory gets `mode`, the others 0755. */
int io_make_directory(const char *path, mode_t mode);

/* Whether the process was started with the signal ignored, as by nohup. */
bool io_signal_is_ignored(int number);

/* Finds a helper program: beside the running one (the build tree), or else in `installed_directory`. */
int io_find_program(const char *name, const char *installed_directory, char **ret_path);
