/*
 * What the worker and a slot's template say to each other (worker/programs/slot.c and programs/slot.c).
 *
 * A request is one byte with the descriptors below. A byte without any asks for the run to be killed. The
 * replies are packets of text:
 *
 *   ready                                               once, when the template is warm
 *   refused ERRNO INDEX                                 that one of the task's files could not be written
 *   failed STEP: REASON                                 the sandbox could not be built, so nothing ran
 *   ended STATUS CPU_US PEAK_KIB LEFT DISK SHARED       last; all of the run's processes are gone
 *
 * STATUS is wait()'s. LEFT counts the processes that outlived the first. DISK and SHARED are the bytes in the
 * run's own file systems, where it has those.
 */
#ifndef KERNELGATE_PROGRAM_TASK_H
#define KERNELGATE_PROGRAM_TASK_H

#include <stdint.h>

enum run_descriptor {
    RUN_INPUT,
    RUN_OUTPUT,
    RUN_ERRORS,
    RUN_TASK,    /* A task_header, then a record for each file to write, then one for each to fetch. */
    RUN_FETCHED, /* Only if there is something to fetch. It gets a record for each file that was found. */
    RUN_DESCRIPTORS
};

struct task_header {
    int64_t shared_memory_bytes;
    int64_t fetch_bytes; /* Fetching stops with the first byte past this many. */
    uint32_t is_command;
    uint32_t file_count; /* The first is the program itself. */
    uint32_t fetch_count;
};

/* Its path follows, with a NUL, and then its data. A fetched one has no path. */
struct task_record {
    uint64_t data_size;
    uint32_t path_size;
    uint32_t index; /* Among the files, or among the paths to fetch. */
};

#endif
