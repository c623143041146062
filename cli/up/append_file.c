#include "cli/up/append_file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernelgate/clock.h"
#include "kernelgate/log.h"
#include "kernelgate/text.h"

#define FILE_PREFIX "appendonly.aof."

/* It is the one with the highest number. Links are not followed, as we may be root. */
int append_file_open(int folder)
{
    int files = openat(folder, "appendonlydir", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = files >= 0 ? fdopendir(files) : NULL;
    if (!listing)
        return -1;
    long newest = 0;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        char *rest = NULL;
        long number = text_starts_with(entry->d_name, FILE_PREFIX)
                          ? strtol(entry->d_name + strlen(FILE_PREFIX), &rest, 10)
                          : 0;
        if (number > newest && text_equal(rest, ".incr.aof"))
            newest = number;
    }
    char *name = text_format(FILE_PREFIX "%ld.incr.aof", newest);
    int fd = openat(files, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    free(name);
    closedir(listing);
    return fd;
}

/* Every command ends in a newline, so zeros at the end are never data. */
static off_t size_without_final_zeros(int fd, off_t size)
{
    char block[65536];
    while (size > 0) {
        off_t count = MIN(size, (off_t)sizeof block);
        if (pread(fd, block, count, size - count) != count)
            return size;
        for (; count > 0; count--, size--) {
            if (block[count - 1] != '\0')
                return size;
        }
    }
    return 0;
}

static bool keep_copy(int folder, const char *name, int fd, off_t size)
{
    int copy = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0)
        return false;
    off_t copied = 0;
    while (copied < size && sendfile(copy, fd, &copied, size - copied) > 0)
        continue;
    bool whole = copied == size && fsync(copy) == 0;
    int cause = errno;
    close(copy);
    if (!whole)
        unlinkat(folder, name, 0);
    errno = cause;
    return whole;
}

static void mend(int folder, const char *folder_path, int fd)
{
    struct stat file;
    if (fstat(fd, &file) != 0)
        return;
    off_t sound = size_without_final_zeros(fd, file.st_size);
    if (sound == file.st_size)
        return;
    char *name = text_format("torn-%lld.aof", (long long)clock_unix_ms());
    if (keep_copy(folder, name, fd, file.st_size) && ftruncate(fd, sound) == 0)
        log_warning("Redis's file ended in %lld bytes that never reached the disk, as after a power cut. "
                    "They were cut "
                    "off, so the last changes before that may be missing. The original is %s/%s.",
                    (long long)(file.st_size - sound), folder_path, name);
    else
        log_error("Redis's file in %s has a torn end, which could not be mended: %s.", folder_path,
                  strerror(errno));
    free(name);
}

void append_file_mend(const char *folder_path)
{
    int folder = open(folder_path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return;
    int fd = append_file_open(folder);
    if (fd >= 0) {
        mend(folder, folder_path, fd);
        close(fd);
    }
    close(folder);
}
