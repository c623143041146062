#include "worker/launcher/cpu_shares.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

/* So few threads cannot crowd anyone out, and would lose much by being kept to a crowded CPU. */
#define FEW_THREADS 2.5
/* A demand this many times smaller than the largest is never made to share a CPU with it. */
#define MUCH_SMALLER 8

static int largest_first(const void *left, const void *right)
{
    double a = ((const struct cpu_demand *)left)->threads, b = ((const struct cpu_demand *)right)->threads;
    return (a < b) - (a > b);
}

/* What each large demand gets, once the small ones have all that they want. Infinite if there is enough. */
static double equal_share(const struct cpu_demand *demands, size_t count, double cpus)
{
    for (; count > 0 && demands[count - 1].threads <= cpus / (double)count; count--)
        cpus -= demands[count - 1].threads;
    return count > 0 ? cpus / (double)count : INFINITY;
}

/* At least one CPU stays free of the large demands, if there are others. */
static int cpus_for_large(int large, size_t count, double share, int cpus)
{
    int wanted = (int)lround(large * share), most = cpus - ((size_t)large < count);
    return MAX(1, MIN(wanted, most));
}

void cpu_shares_divide(struct cpu_demand *demands, size_t count, struct cpu_range all)
{
    qsort(demands, count, sizeof *demands, largest_first);
    double share = equal_share(demands, count, all.count);
    int large = 0;
    for (size_t i = 0; i < count; i++) {
        demands[i].range = all;
        large += demands[i].threads > MAX(share, FEW_THREADS);
    }
    if (large == 0)
        return;
    while (large > cpus_for_large(large, count, share, all.count) &&
           demands[large - 1].threads * MUCH_SMALLER < demands[0].threads)
        large--;
    int cpus = cpus_for_large(large, count, share, all.count);
    for (int i = 0; i < large; i++) {
        int first = i * cpus / large, end = (i + 1) * cpus / large;
        demands[i].range = (struct cpu_range){all.first + first, MAX(1, end - first)};
    }
}
