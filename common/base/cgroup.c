#include "kernelgate/cgroup.h"

#include <stdlib.h>
#include <string.h>

#include "kernelgate/file.h"
#include "kernelgate/text.h"

const struct cgroup_hierarchy CGROUP_VERSION_2 = {"::", "/sys/fs/cgroup"};

/* To free(); NULL if it cannot be read. */
static char *read_text(const char *folder, const char *name)
{
    char *path = text_format("%s/%s", folder, name);
    struct buffer text = {0};
    if (file_read(path, &text) != 0)
        buffer_free(&text);
    free(path);
    return text.data ? buffer_take(&text) : NULL;
}

static int64_t number_after(const char *text, const char *label, int64_t fallback)
{
    const char *found = text ? strstr(text, label) : NULL;
    if (!found)
        return fallback;
    char *end;
    int64_t number = strtoll(found + strlen(label), &end, 10);
    return end > found + strlen(label) ? number : fallback;
}

int64_t cgroup_read_number(const char *folder, const char *name, const char *label, int64_t fallback)
{
    char *text = read_text(folder, name);
    int64_t number = number_after(text, label, fallback);
    free(text);
    return number;
}

/* The limits of all ancestor groups apply, so this walks up to the root. In a container the process's own
 * group may be mounted as that root, while /proc still gives its longer path. */
int64_t cgroup_least(const char *root, const struct cgroup_hierarchy *hierarchy,
                     int64_t (*measure)(const char *folder, const void *context), const void *context)
{
    char *groups = read_text(root, "proc/self/cgroup");
    const char *line = groups ? strstr(groups, hierarchy->controllers) : NULL;
    int64_t least = INT64_MAX;
    if (line) {
        const char *path = line + strlen(hierarchy->controllers);
        char *folder = text_format("%s%s%.*s/", root, hierarchy->mount, (int)strcspn(path, "\n"), path);
        char *below_top = folder + strlen(root) + strlen(hierarchy->mount);
        for (char *slash; (slash = strrchr(below_top, '/'));) {
            *slash = '\0';
            int64_t value = measure(folder, context);
            least = value < least ? value : least;
        }
        free(folder);
    }
    free(groups);
    return least;
}

/* cpu.max holds the quota, or "max", and then the period. */
static int64_t cpus_in_group(const char *folder, const void *context)
{
    int64_t quota = cgroup_read_number(folder, "cpu.max", "", 0);
    int64_t period = cgroup_read_number(folder, "cpu.max", " ", 0);
    return quota > 0 && period > 0 ? (quota + period - 1) / period : INT64_MAX;
}

int64_t cgroup_cpu_limit(const char *root)
{
    return cgroup_least(root, &CGROUP_VERSION_2, cpus_in_group, NULL);
}

static int64_t kills_singly(const char *folder, const void *context)
{
    return cgroup_read_number(folder, "memory.oom.group", "", 0) == 0;
}

bool cgroup_is_killed_whole(const char *root)
{
    return cgroup_least(root, &CGROUP_VERSION_2, kills_singly, NULL) == 0;
}
