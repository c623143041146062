#include "worker/checkpoint/stamp.h"

struct digest stamp_of(const struct stat *status)
{
    const int64_t fields[] = {
        (int64_t)status->st_dev, (int64_t)status->st_ino, status->st_size,         status->st_ctim.tv_sec,
        status->st_ctim.tv_nsec, status->st_mtim.tv_sec,  status->st_mtim.tv_nsec,
    };
    return digest_of(fields, sizeof fields, 0);
}
