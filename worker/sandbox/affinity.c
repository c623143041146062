#include "worker/sandbox/affinity.h"

#include <stdlib.h>
#include <sys/param.h>

#include "kernelgate/memory.h"

struct moved_thread {
    pid_t id;
    cpu_set_t own, given;
};

struct pass {
    const struct affinity *before;
    struct affinity after;
    int escaped;
};

/* A thread that is new to us inherited its CPUs, so what it would have had is what its parent had. */
static const cpu_set_t *own_cpus(const struct affinity *affinity, pid_t id, const cpu_set_t *current)
{
    const cpu_set_t *inherited = NULL;
    for (size_t i = 0; i < affinity->count; i++) {
        const struct moved_thread *thread = &affinity->threads[i];
        if (thread->id == id)
            return CPU_EQUAL(&thread->given, current) ? &thread->own : current;
        if (!inherited && CPU_EQUAL(&thread->given, current))
            inherited = &thread->own;
    }
    return inherited ? inherited : current;
}

/* Those of its own that are allowed. If none is, as many others, starting at a place that `id` picks. */
static cpu_set_t narrow(const cpu_set_t *own, const cpu_set_t *allowed, pid_t id)
{
    cpu_set_t given;
    CPU_AND(&given, own, allowed);
    int count = CPU_COUNT(allowed), wanted = CPU_COUNT(&given) > 0 ? 0 : MIN(CPU_COUNT(own), count);
    for (int cpu = 0, place = id % count; wanted > 0 && cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, allowed) && place++ % count < wanted)
            CPU_SET(cpu, &given);
    }
    return given;
}

cpu_set_t affinity_pick(const cpu_set_t *all, int first, int count)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    for (int cpu = 0, place = 0; cpu < CPU_SETSIZE && place < first + count; cpu++) {
        if (CPU_ISSET(cpu, all) && place++ >= first)
            CPU_SET(cpu, &set);
    }
    return set;
}

static void remember(struct affinity *affinity, struct moved_thread thread)
{
    affinity->threads = memory_resize(affinity->threads, (affinity->count + 1) * sizeof thread);
    affinity->threads[affinity->count++] = thread;
}

static void confine_thread(void *context, pid_t process, pid_t id)
{
    struct pass *pass = context;
    cpu_set_t current, inside;
    if (sched_getaffinity(id, sizeof current, &current) != 0)
        return;
    CPU_AND(&inside, &current, &pass->before->allowed);
    pass->escaped += pass->before->count > 0 && !CPU_EQUAL(&inside, &current);
    struct moved_thread thread = {id, *own_cpus(pass->before, id, &current)};
    thread.given = narrow(&thread.own, &pass->after.allowed, id);
    if (CPU_EQUAL(&thread.given, &current) || sched_setaffinity(id, sizeof thread.given, &thread.given) == 0)
        remember(&pass->after, thread);
}

int affinity_confine(struct affinity *affinity, const struct process_tree *tree, const cpu_set_t *allowed,
                     const cpu_set_t *all)
{
    struct pass pass = {.before = affinity, .after.allowed = *allowed};
    process_tree_each_thread(tree, confine_thread, &pass);
    /* These stand for parents that we never saw. A thread that began during this pass has the old set. */
    remember(&pass.after, (struct moved_thread){0, *all, *allowed});
    remember(&pass.after, (struct moved_thread){0, *all, affinity->allowed});
    affinity_free(affinity);
    *affinity = pass.after;
    return pass.escaped;
}

static void restore_thread(void *context, pid_t process, pid_t id)
{
    const struct pass *pass = context;
    cpu_set_t current;
    if (sched_getaffinity(id, sizeof current, &current) != 0)
        return;
    const cpu_set_t *own = own_cpus(pass->before, id, &current);
    if (!CPU_EQUAL(own, &current))
        sched_setaffinity(id, sizeof *own, own);
}

void affinity_restore(const struct affinity *affinity, const struct process_tree *tree)
{
    process_tree_each_thread(tree, restore_thread, &(struct pass){.before = affinity});
}

void affinity_free(struct affinity *affinity)
{
    free(affinity->threads);
    *affinity = (struct affinity){0};
}
