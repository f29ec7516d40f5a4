/* Serves the fake Adreno as /dev/kgsl-3d0. Start it by its full path, in a machine that can be thrown away. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <sys/uio.h>
#include <unistd.h>

#include "kgsl.h"

static void reply(int fd, const struct fuse_in_header *request, int error, const void *body, size_t size)
{
    struct fuse_out_header header = {sizeof header + (error ? 0 : size), error, request->unique};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)body, size}};
    if (writev(fd, parts, error ? 1 : 2) < 0 && errno != ENOENT)
        err(1, "cannot reply");
}

static void serve(int fd, const struct fuse_in_header *request)
{
    const void *body = request + 1;
    if (request->opcode == CUSE_INIT) {
        static const struct {
            struct cuse_init_out init;
            char name[sizeof "DEVNAME=kgsl-3d0"];
        } __attribute__((packed))
        out = {{FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION, .flags = CUSE_UNRESTRICTED_IOCTL, 4096, 4096},
               "DEVNAME=kgsl-3d0"};
        reply(fd, request, 0, &out, sizeof out);
    } else if (request->opcode == FUSE_OPEN) {
        KgslFile *file = NULL;
        int r = kgsl_open(&file);
        reply(fd, request, r, &(struct fuse_open_out){.fh = (uintptr_t)file}, sizeof(struct fuse_open_out));
    } else if (request->opcode == FUSE_RELEASE) {
        kgsl_close((KgslFile *)((const struct fuse_release_in *)body)->fh);
        reply(fd, request, 0, NULL, 0);
    } else if (request->opcode == FUSE_IOCTL) {
        /* The caller waits meanwhile, so its nested pointers can be followed in its memory as the driver does. */
        const struct fuse_ioctl_in *in = body;
        int r = kgsl_ioctl((KgslFile *)in->fh, in->cmd, (pid_t)request->pid, in->arg);
        reply(fd, request, r, &(struct fuse_ioctl_out){0}, sizeof(struct fuse_ioctl_out));
    } else if (request->opcode != FUSE_INTERRUPT) {
        reply(fd, request, -ENOSYS, NULL, 0);
    }
}

int main(void)
{
    static uint64_t request[FUSE_MIN_READ_BUFFER];
    int fd = open("/dev/cuse", O_RDWR | O_CLOEXEC);
    while (fd >= 0 && read(fd, request, sizeof request) > 0)
        serve(fd, (const void *)request);
    err(1, "/dev/cuse");
}
