/* The bound on a folder's size, and what is known of its use. All who write there share it, on the loop. */
#ifndef WORKER_VOLUME_QUOTA_H
#define WORKER_VOLUME_QUOTA_H

#include <stdint.h>

struct quota {
    int64_t limit_bytes; /* 0 for a folder that has no bound, and must never be measured. */
    int64_t used_bytes;
    uint64_t measured_at_ms; /* 0 for never. */
    int64_t reserved_bytes;  /* By uploads under way. */
    int overruns;            /* How often code was stopped since the folder was last within the limit. */
};

#endif
