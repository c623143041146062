#include "kernelgate/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernelgate/text.h"

int file_read_descriptor(int fd, struct buffer *out)
{
    for (;;) {
        char block[65536];
        ssize_t size = TEMP_FAILURE_RETRY(read(fd, block, sizeof block));
        if (size < 0)
            return -1;
        if (!buffer_append(out, block, size)) {
            errno = EFBIG;
            return -1;
        }
        if (size == 0)
            return 0;
    }
}

int file_read(const char *path, struct buffer *out)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    int rv = file_read_descriptor(fd, out), cause = errno;
    close(fd);
    errno = cause;
    return rv;
}

int file_write_descriptor(int fd, const void *data, size_t size)
{
    for (const char *at = data; size > 0;) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, at, size));
        if (written < 0 && errno == EAGAIN) {
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
            continue;
        }
        if (written < 0)
            return -1;
        at += written;
        size -= written;
    }
    return 0;
}

int file_replace(const char *path, const void *data, size_t size, mode_t mode)
{
    char *partial = text_format("%s.XXXXXX", path);
    int fd = mkostemp(partial, O_CLOEXEC);
    bool replaced = fd >= 0 && fchmod(fd, mode) == 0 && file_write_descriptor(fd, data, size) == 0 &&
                    rename(partial, path) == 0;
    int cause = errno;
    if (fd >= 0)
        close(fd);
    if (fd >= 0 && !replaced)
        unlink(partial);
    free(partial);
    errno = cause;
    return replaced ? 0 : -1;
}

int folder_make(const char *path, mode_t mode)
{
    char *parent = text_copy(path);
    for (char *slash = strchr(parent, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(parent, 0755); /* If this fails, so does the final mkdir, which reports it. */
        *slash = '/';
    }
    free(parent);
    return mkdir(path, mode) == 0 || errno == EEXIST ? 0 : -1;
}
