#include "worker/launcher/sizing.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "worker/launcher/internal.h"

enum {
    /* For each CPU, polars starts several threads, and joblib a Python that imports numpy. */
    PROCESSES_PER_CPU = 16,
    MEMORY_MB_PER_CPU = 128,
    /* What Python and the library itself take of the limit before there is any data. */
    PYTHON_MB = 200
};

/*
 * DuckDB reads only Slurm's. Add no other of those: Lightning takes SLURM_NTASKS, and JAX SLURM_JOB_ID, to
 * mean that it runs under Slurm. OMP_NUM_THREADS and its like are left out: joblib divides the CPUs among its
 * children's thread pools only if they are unset.
 */
static const char *const CPU_VARIABLES[] = {"PYTHON_CPU_COUNT",   "LOKY_MAX_CPU_COUNT", "POLARS_MAX_THREADS",
                                            "SLURM_CPUS_ON_NODE", "RAYON_NUM_THREADS",  "GOMAXPROCS"};
static const char *const MEMORY_VARIABLES[] = {"SLURM_MEM_PER_NODE", "POLARS_OVERRIDE_TOTAL_MEMORY_MB"};

static int64_t usable_cpus(const struct sandbox *sandbox)
{
    const char *chosen = json_get_text(sandbox->env, "SANDBOX_CPUS");
    int64_t count = chosen ? strtoll(chosen, NULL, 10) : INT64_MAX;
    count = MIN(count, sandbox->launcher->shared_cpus.count);
    count = MIN(count, sandbox->processes / PROCESSES_PER_CPU);
    count = MIN(count, sandbox->memory_mb / MEMORY_MB_PER_CPU);
    return MAX(count, 1);
}

static void set_each(json_t *env, const char *const *names, size_t count, int64_t value)
{
    for (size_t i = 0; i < count; i++)
        json_object_set_new(env, names[i], json_sprintf("%lld", (long long)value));
}

void sizing_add_env(const struct sandbox *sandbox, json_t *env)
{
    static int64_t host_cpus, host_mb;
    if (host_cpus == 0) {
        host_cpus = sysconf(_SC_NPROCESSORS_ONLN);
        host_mb = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / MB;
    }
    int64_t cpus = usable_cpus(sandbox), memory_mb = MIN(sandbox->memory_mb, host_mb);
    if (cpus < host_cpus)
        set_each(env, CPU_VARIABLES, COUNT_OF(CPU_VARIABLES), cpus);
    set_each(env, MEMORY_VARIABLES, COUNT_OF(MEMORY_VARIABLES), MAX(memory_mb - PYTHON_MB, memory_mb / 2));
}
