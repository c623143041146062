/* libuv's own figures will not do: before 1.45 they take the file cache for used, and miss cgroups' usage. */
#include "kernelgate/host_memory.h"

#include <stdlib.h>
#include <string.h>

#include "kernelgate/file.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* Version 1 spells "no limit" as a number near INT64_MAX. */
#define NO_LIMIT (INT64_MAX / 2)

static const struct hierarchy {
    const char *controllers; /* As /proc/self/cgroup names it. */
    const char *mount, *limit, *usage;
    const char *caches[2]; /* Lines of memory.stat: usage that Linux takes back before it kills. */
} hierarchies[] = {
    {"::", "/sys/fs/cgroup", "memory.max", "memory.current", {"\nactive_file ", "\ninactive_file "}},
    {":memory:",
     "/sys/fs/cgroup/memory",
     "memory.limit_in_bytes",
     "memory.usage_in_bytes",
     {"\ntotal_active_file ", "\ntotal_inactive_file "}},
};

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

static int64_t read_number(const char *folder, const char *name, const char *label, int64_t fallback)
{
    char *text = read_text(folder, name);
    int64_t number = number_after(text, label, fallback);
    free(text);
    return number;
}

static int64_t room_in_group(const struct hierarchy *hierarchy, const char *folder)
{
    int64_t limit = read_number(folder, hierarchy->limit, "", NO_LIMIT);
    if (limit >= NO_LIMIT)
        return INT64_MAX;
    int64_t room = limit - read_number(folder, hierarchy->usage, "", 0);
    char *stat = read_text(folder, "memory.stat");
    for (size_t i = 0; i < COUNT_OF(hierarchy->caches); i++)
        room += number_after(stat, hierarchy->caches[i], 0);
    free(stat);
    return room > 0 ? room : 0;
}

/* Every group up to the top binds. A container may see only its own, at the top, whatever the path says. */
static int64_t room_in_hierarchy(const struct hierarchy *hierarchy, const char *root, const char *groups)
{
    const char *line = groups ? strstr(groups, hierarchy->controllers) : NULL;
    if (!line)
        return INT64_MAX;
    const char *path = line + strlen(hierarchy->controllers);
    char *folder = text_format("%s%s%.*s/", root, hierarchy->mount, (int)strcspn(path, "\n"), path);
    char *below_top = folder + strlen(root) + strlen(hierarchy->mount);
    int64_t least = INT64_MAX;
    for (char *slash; (slash = strrchr(below_top, '/'));) {
        *slash = '\0';
        int64_t room = room_in_group(hierarchy, folder);
        least = room < least ? room : least;
    }
    free(folder);
    return least;
}

int64_t host_available_bytes_beneath(const char *root)
{
    int64_t available_kib = read_number(root, "proc/meminfo", "MemAvailable:", -1);
    int64_t least = available_kib < 0 ? INT64_MAX : available_kib * 1024;
    char *groups = read_text(root, "proc/self/cgroup");
    for (size_t i = 0; i < COUNT_OF(hierarchies); i++) {
        int64_t room = room_in_hierarchy(&hierarchies[i], root, groups);
        least = room < least ? room : least;
    }
    free(groups);
    return least;
}

int64_t host_available_bytes(void)
{
    return host_available_bytes_beneath("");
}
