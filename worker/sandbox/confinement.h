/* What a sandbox may reach, said once and then put in bubblewrap's terms or in Landlock's. */
#ifndef WORKER_SANDBOX_CONFINEMENT_H
#define WORKER_SANDBOX_CONFINEMENT_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Where a bubblewrap sandbox shows a session's own folders. */
#define INNER_HOME "/home/user"
#define INNER_BASE "/opt/kernelgate"
#define INNER_RUNTIME "/opt/kernelgate/runtime"
#define INNER_PACKAGES "/opt/kernelgate/packages"
#define INNER_PIP "/opt/kernelgate/pip"

enum {
    CONFINEMENT_MAX_MOUNTS = 16,
    CONFINEMENT_MAX_READ_ONLY = 16, /* For workspaces.read_only, with the folders on the way. */
    CONFINEMENT_MAX_FOREIGN = 8     /* The folders of a foreign Python. */
};

enum access {
    ACCESS_READ,
    ACCESS_PIPES, /* Read and write the named pipes in a folder, and change nothing else. */
    ACCESS_WRITE,
};

struct confinement {
    json_t *grants; /* Owned; made by confinement_grant. */
    /* Host folders that a session chose, held open so that they cannot be swapped after the check. */
    int mount_fds[CONFINEMENT_MAX_MOUNTS + CONFINEMENT_MAX_READ_ONLY + CONFINEMENT_MAX_FOREIGN +
                  1]; /* And a view. */
    int mount_count;
    int foreign_count; /* The first so many of those belong to `origins`, and have no grant. */
    /*
     * Borrowed, or NULL. The shared paths that do not just show the same path of the host's, each with
     * [bubblewrap's option, its source]. An image has "/etc" here.
     */
    const json_t *origins;
    bool is_enclosure;  /* Other sandboxes are built beneath its user namespace. */
    bool admits_copies; /* So are those of live copies, beneath its inner one. */
    bool host_network;
    int64_t tmp_bytes, shared_memory_bytes;
};

/* `inner` matters only to bubblewrap; Landlock cannot move a path. A missing `host` is passed over. */
void confinement_grant(struct confinement *confinement, const char *host, const char *inner,
                       enum access access);
/* Takes `fd`. */
void confinement_grant_mount(struct confinement *confinement, int fd, const char *inner, enum access access);
/* Takes `fds`, those that `origins` names, in place of any earlier ones. */
void confinement_set_origins(struct confinement *confinement, const json_t *origins, const int *fds,
                             int count);
void confinement_free(struct confinement *confinement);

/* The aliases of the home folder (kernelgate/aliases.h) that no grant, shared path or `cwd` overlaps. */
unsigned confinement_aliases(const struct confinement *confinement, const json_t *shared, const char *cwd);

/*
 * The paths that every sandbox reads: the system's, those of `origins` (or NULL), then those of `more` that
 * they do not cover.
 */
json_t *confinement_shared_paths(const json_t *more, const json_t *origins);
/* Fills the folder that stands in for /etc. An image's needs no copies of the host's. 0, or -1 with errno. */
int confinement_write_etc(const char *folder, bool with_host_files);

/* The command that builds and holds the sandbox. It expects `mount_fds` as descriptors 3 and up. */
json_t *bubblewrap_command(const struct confinement *confinement, const char *bwrap, const char *runtime,
                           const json_t *shared);
/*
 * The start of the command for the template of programs. That is process 1 of a root with nothing writable,
 * and keeps the capabilities with which it gives each run mounts and a network of its own.
 */
json_t *bubblewrap_programs_command(const char *bwrap, const char *runtime, const json_t *shared,
                                    const json_t *origins);
/* A command that succeeds only where those would. */
json_t *bubblewrap_probe_command(const char *bwrap);
/* Pairs of a path and a kind of access, for worker/kernel/confine/. */
json_t *landlock_grants(const struct confinement *confinement, const char *runtime, const json_t *shared);

/* Whether `path` is `folder` or lies beneath it. Both are absolute, with no dots or doubled slashes. */
bool path_is_within(const char *path, const char *folder);
/* Appends strings to an array. */
#define ADD_STRINGS(array, ...) add_strings(array, (const char *const[]){__VA_ARGS__, NULL})
void add_strings(json_t *array, const char *const *strings);

#endif
