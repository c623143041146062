#include "worker/files/levels.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <unistd.h>

#include "kernelgate/memory.h"
#include "kernelgate/text.h"

struct waiting {
    STAILQ_ENTRY(waiting) link;
    char *path;
};

struct walk {
    STAILQ_HEAD(, waiting) folders;
    const char *prefix; /* The path of the folder that is being read. */
    int64_t since_ns;
    int (*visit)(void *context, const struct walk_entry *entry);
    void *context;
};

/* Takes `path`. */
static void add_folder(struct walk *walk, char *path, bool in_front)
{
    struct waiting *folder = memory_new(sizeof *folder);
    folder->path = path;
    if (in_front)
        STAILQ_INSERT_HEAD(&walk->folders, folder, link);
    else
        STAILQ_INSERT_TAIL(&walk->folders, folder, link);
}

static int visit_member(void *context, const struct walk_entry *member)
{
    struct walk *walk = context;
    struct walk_entry entry = *member;
    char *path = text_format("%s%s%s", walk->prefix, *walk->prefix ? "/" : "", member->name);
    entry.path = path;
    int rv = walk->visit(walk->context, &entry);
    struct timespec changed = entry.status.st_ctim;
    if (rv == WALK_ON && S_ISDIR(entry.status.st_mode))
        add_folder(walk, path, changed.tv_sec * INT64_C(1000000000) + changed.tv_nsec >= walk->since_ns);
    else
        free(path);
    return rv < 0 ? rv : WALK_PAST;
}

int walk_by_levels(int root, int64_t since_ns, int (*visit)(void *context, const struct walk_entry *entry),
                   void *context)
{
    struct walk walk = {.since_ns = since_ns, .visit = visit, .context = context};
    STAILQ_INIT(&walk.folders);
    add_folder(&walk, text_copy(""), false);
    int rv = 0;
    for (struct waiting *next; (next = STAILQ_FIRST(&walk.folders));) {
        STAILQ_REMOVE_HEAD(&walk.folders, link);
        int folder = rv == 0 ? beneath_open(root, next->path, O_RDONLY | O_DIRECTORY) : -1;
        if (folder >= 0) {
            walk.prefix = next->path;
            rv = beneath_walk(folder, &(struct walker){.visit = visit_member}, &walk);
            close(folder);
        }
        free(next->path);
        free(next);
    }
    return rv;
}
