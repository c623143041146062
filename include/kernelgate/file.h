/* Small blocking file operations, for start-up and the command line. Each returns 0, or -1 with errno. */
#ifndef KERNELGATE_FILE_H
#define KERNELGATE_FILE_H

#include <sys/types.h>

#include "kernelgate/buffer.h"

/* Append everything up to the end of the file; EFBIG past the buffer's cap. */
int file_read(const char *path, struct buffer *out);
int file_read_descriptor(int fd, struct buffer *out);

int file_write_descriptor(int fd, const void *data, size_t size);
/* Replaces the file whole, or not at all. */
int file_replace(const char *path, const void *data, size_t size, mode_t mode);

/* Makes a folder and its missing parents. */
int folder_make(const char *path, mode_t mode);

#endif
