/* Makes the digests of a checkpoint's pieces for checkpoint/pieces.py, as worker/checkpoint/piece.c does. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

/* One core spends most of this work waiting for memory. Fetching further ahead, and on several, is faster. */
#define XXH_PREFETCH_DIST 2048
#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    THREADS_MAX = 4,
    PIECES_PER_THREAD = 64,
};

struct span {
    const void *data;
    size_t size;
};

struct work {
    const struct span *spans;
    size_t count;
    uint64_t seed;
    XXH128_canonical_t *digests;
    atomic_size_t next;
};

static void *take_work(void *argument)
{
    struct work *work = argument;
    for (size_t i; (i = work->next++) < work->count;)
        XXH128_canonicalFromHash(&work->digests[i],
                                 XXH3_128bits_withSeed(work->spans[i].data, work->spans[i].size, work->seed));
    return NULL;
}

void digest_spans(const struct span *spans, size_t count, uint64_t seed, XXH128_canonical_t *digests)
{
    struct work work = {spans, count, seed, digests};
    cpu_set_t cpus;
    size_t cpu_count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
    pthread_t helpers[THREADS_MAX - 1];
    size_t started = 0;
    while (started + 1 < THREADS_MAX && started + 1 < cpu_count && started + 1 < count / PIECES_PER_THREAD &&
           pthread_create(&helpers[started], NULL, take_work, &work) == 0)
        started++;
    take_work(&work);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
}
