#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/uaccess.h>

#include "standins.h"

static long serve(struct file *file, unsigned int command, unsigned long argument)
{
    Request request;
    if (copy_from_user(&request, (void __user *)argument, sizeof request))
        return -EFAULT;
    if (command != REQUEST_TAG)
        return gpu_serve(command, &request);
    pmus_tag(&request);
    return 0;
}

static const struct file_operations operations = {.owner = THIS_MODULE, .unlocked_ioctl = serve};
static struct miscdevice device = {.minor = MISC_DYNAMIC_MINOR, .name = "standins", .fops = &operations};

static int __init start(void)
{
    return pmus_register() ?: gpu_register() ?: misc_register(&device);
}

module_init(start);
MODULE_LICENSE("Dual MIT/GPL");
