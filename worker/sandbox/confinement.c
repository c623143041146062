#include "worker/sandbox/confinement.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "kernelgate/aliases.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "worker/sandbox/network.h"

static const char *const system_paths[] = {"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"};
/* The host's /etc holds secrets, perhaps kernelgate's own, so a sandbox gets only these parts of it. */
static const char *const etc_folders[] = {"/etc/alternatives", "/etc/ssl/certs", "/etc/fonts",
                                          "/etc/pki/tls/certs", "/etc/pki/ca-trust"};
static const char *const etc_files[] = {"ld.so.cache", "localtime", "timezone",  "os-release",
                                        "mime.types",  "services",  "protocols", "debian_version"};

static const struct {
    const char *name, *text;
} etc_made_up[] = {
    {"passwd", "user:x:1000:1000::" INNER_HOME ":/bin/bash\nnobody:x:65534:65534::/:/bin/false\n"},
    {"group", "user:x:1000:\nnogroup:x:65534:\n"},
    {"hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n"},
    {"nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
    {"resolv.conf", "nameserver " NETWORK_RESOLVER "\n"},
};

/* Other processes' files under /proc would give away their command lines. */
static const char *const landlock_extras[][2] = {
    {"/dev/null", "use"},    {"/dev/zero", "use"},         {"/dev/full", "use"},
    {"/dev/random", "read"}, {"/dev/urandom", "read"},     {"/proc", "list"},
    {"/proc/self", "read"},  {"/proc/cpuinfo", "read"},    {"/proc/meminfo", "read"},
    {"/proc/stat", "read"},  {"/proc/loadavg", "read"},    {"/proc/uptime", "read"},
    {"/etc/passwd", "read"}, {"/etc/group", "read"},       {"/etc/nsswitch.conf", "read"},
    {"/dev/tty", "use"},     {"/etc/bash.bashrc", "read"}, {"/etc/inputrc", "read"},
};

void add_strings(json_t *array, const char *const *strings)
{
    for (; *strings; strings++)
        json_array_append_new(array, json_string_nocheck(*strings));
}

bool path_is_within(const char *path, const char *folder)
{
    size_t size = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    return strncmp(path, folder, size) == 0 && (path[size] == '/' || path[size] == '\0');
}

void confinement_grant(struct confinement *confinement, const char *host, const char *inner,
                       enum access access)
{
    if (!confinement->grants)
        confinement->grants = json_array();
    json_array_append_new(confinement->grants,
                          json_pack("{ss* ss si}", "host", host, "inner", inner, "access", access));
}

void confinement_grant_mount(struct confinement *confinement, int fd, const char *inner, enum access access)
{
    confinement->mount_fds[confinement->mount_count++] = fd;
    confinement_grant(confinement, NULL, inner, access);
}

void confinement_set_origins(struct confinement *confinement, const json_t *origins, const int *fds,
                             int count)
{
    int *held = confinement->mount_fds, others = confinement->mount_count - confinement->foreign_count;
    for (int i = 0; i < confinement->foreign_count; i++)
        close(held[i]);
    memmove(held + count, held + confinement->foreign_count, (size_t)others * sizeof *held);
    memcpy(held, fds, (size_t)count * sizeof *held);
    confinement->origins = origins;
    confinement->foreign_count = count;
    confinement->mount_count = count + others;
}

void confinement_free(struct confinement *confinement)
{
    while (confinement->mount_count > 0)
        close(confinement->mount_fds[--confinement->mount_count]);
    json_decref(confinement->grants);
    confinement->grants = NULL;
}

static unsigned aliases_overlapping(const char *path)
{
    unsigned aliases = 0;
    for (int i = 0; path && i < ALIAS_COUNT; i++)
        if (path_is_within(path, alias_paths[i]) || (path[1] && path_is_within(alias_paths[i], path)))
            aliases |= 1U << i;
    return aliases;
}

unsigned confinement_aliases(const struct confinement *confinement, const json_t *shared, const char *cwd)
{
    unsigned taken = aliases_overlapping(cwd);
    for (size_t i = 0; i < json_array_size(confinement->grants); i++)
        taken |= aliases_overlapping(json_get_text(json_array_get(confinement->grants, i), "inner"));
    for (size_t i = 0; i < json_array_size(shared); i++)
        taken |= aliases_overlapping(json_string_value(json_array_get(shared, i)));
    return ALIASES_ALL & ~taken;
}

static void add_if_uncovered(json_t *paths, const char *path)
{
    for (size_t i = 0; i < json_array_size(paths); i++)
        if (path_is_within(path, json_string_value(json_array_get(paths, i))))
            return;
    if (access(path, F_OK) == 0)
        ADD_STRINGS(paths, path);
}

json_t *confinement_shared_paths(const json_t *more, const json_t *origins)
{
    json_t *paths = json_array(), *origin;
    bool is_image = json_object_get(origins, "/etc") != NULL;
    for (size_t i = 0; !is_image && i < COUNT_OF(system_paths); i++)
        add_if_uncovered(paths, system_paths[i]);
    add_if_uncovered(paths, "/sys/devices/system/cpu");
    for (size_t i = 0; !is_image && i < COUNT_OF(etc_folders); i++)
        add_if_uncovered(paths, etc_folders[i]);
    const char *inner;
    json_object_foreach((json_t *)origins, inner, origin)
    {
        if (strcmp(inner, "/etc") != 0)
            ADD_STRINGS(paths, inner);
    }
    for (size_t i = 0; i < json_array_size(more); i++)
        add_if_uncovered(paths, json_string_value(json_array_get(more, i)));
    return paths;
}

int confinement_write_etc(const char *folder, bool with_host_files)
{
    char path[PATH_MAX];
    int result = folder_make(folder, 0755);
    for (size_t i = 0; result == 0 && i < COUNT_OF(etc_made_up); i++) {
        snprintf(path, sizeof path, "%s/%s", folder, etc_made_up[i].name);
        result = file_replace(path, etc_made_up[i].text, strlen(etc_made_up[i].text), 0644);
    }
    /* Copies, because each mount adds to the time that a sandbox takes to build. */
    for (size_t i = 0; with_host_files && result == 0 && i < COUNT_OF(etc_files); i++) {
        struct buffer content = {0};
        snprintf(path, sizeof path, "/etc/%s", etc_files[i]);
        if (file_read(path, &content) == 0) {
            snprintf(path, sizeof path, "%s/%s", folder, etc_files[i]);
            result = file_replace(path, content.data, content.size, 0644);
        }
        buffer_free(&content);
    }
    return result;
}

static json_t *begin_command(const char *bwrap, const struct confinement *confinement)
{
    json_t *argv = json_array();
    ADD_STRINGS(argv, bwrap, "--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts",
                "--as-pid-1", "--uid", "1000", "--gid", "1000", "--hostname", "sandbox", "--chdir", "/",
                "--proc", "/proc", "--dev", "/dev");
    if (!confinement->is_enclosure && !confinement->admits_copies)
        ADD_STRINGS(argv, "--disable-userns");
    if (!confinement->host_network)
        ADD_STRINGS(argv, "--unshare-net");
    return argv;
}

static void add_shared(json_t *argv, const json_t *shared, const json_t *origins)
{
    for (size_t i = 0; i < json_array_size(shared); i++) {
        const char *path = json_string_value(json_array_get(shared, i));
        char target[PATH_MAX] = "";
        if (json_object_get(origins, path)) {
            json_array_extend(argv, json_object_get(origins, path));
            ADD_STRINGS(argv, path);
            continue;
        }
        /* /bin and its like are links into /usr on most systems. */
        if (!strchr(path + 1, '/') && readlink(path, target, sizeof target - 1) > 0 &&
            path_is_within(target + (target[0] == '/'), "usr"))
            ADD_STRINGS(argv, "--symlink", target, path);
        else
            ADD_STRINGS(argv, "--ro-bind", path, path);
    }
}

/* Links, not mounts: they cost nothing to make, and lead to whichever folder is at the home's path. */
static void add_aliases(json_t *argv, const struct confinement *confinement, const json_t *shared)
{
    unsigned aliases = confinement_aliases(confinement, shared, NULL);
    for (int i = 0; i < ALIAS_COUNT; i++)
        if (aliases & 1U << i)
            ADD_STRINGS(argv, "--symlink", INNER_HOME, alias_paths[i]);
}

static void add_memory_folder(json_t *argv, const char *path, int64_t bytes)
{
    char size[24];
    snprintf(size, sizeof size, "%lld", (long long)bytes);
    ADD_STRINGS(argv, "--size", size, "--tmpfs", path);
}

static void add_grant(json_t *argv, const json_t *grant, int *next_fd)
{
    const char *host = json_get_text(grant, "host"), *inner = json_get_text(grant, "inner");
    bool writable = json_get_integer(grant, "access", 0) == ACCESS_WRITE;
    if (host) {
        ADD_STRINGS(argv, writable ? "--bind-try" : "--ro-bind-try", host, inner);
    } else {
        char number[16];
        snprintf(number, sizeof number, "%d", (*next_fd)++);
        ADD_STRINGS(argv, writable ? "--bind-fd" : "--ro-bind-fd", number, inner);
    }
}

/* After /tmp, since the shared paths may lie beneath that or /etc. bubblewrap makes their mount points. */
static void add_root(json_t *argv, const struct confinement *confinement, const char *runtime,
                     const json_t *shared)
{
    char etc[PATH_MAX];
    snprintf(etc, sizeof etc, "%s/etc", runtime);
    const char *image_etc =
        json_string_value(json_array_get(json_object_get(confinement->origins, "/etc"), 1));
    ADD_STRINGS(argv, "--bind", image_etc ? image_etc : etc, "/etc", "--ro-bind", runtime, INNER_RUNTIME);

    int next_fd = 3 + confinement->foreign_count;
    size_t count = json_array_size(confinement->grants);
    /* The home folder goes first, in case the host has a user called "user" whose Python this is. */
    if (count > 0)
        add_grant(argv, json_array_get(confinement->grants, 0), &next_fd);
    add_shared(argv, shared, confinement->origins);
    for (size_t i = 1; i < count; i++)
        add_grant(argv, json_array_get(confinement->grants, i), &next_fd);
    add_aliases(argv, confinement, shared);
    ADD_STRINGS(argv, "--remount-ro", "/etc", "--remount-ro", "/dev", "--remount-ro", "/");
}

json_t *bubblewrap_command(const struct confinement *confinement, const char *bwrap, const char *runtime,
                           const json_t *shared)
{
    json_t *argv = begin_command(bwrap, confinement);
    add_memory_folder(argv, "/tmp", confinement->tmp_bytes);
    add_memory_folder(argv, "/dev/shm", confinement->shared_memory_bytes);
    add_root(argv, confinement, runtime, shared);
    ADD_STRINGS(argv, INNER_RUNTIME "/kernelgate_kernel/keeper");
    ADD_STRINGS(argv, "hold");
    return argv;
}

json_t *bubblewrap_programs_command(const char *bwrap, const char *runtime, const json_t *shared,
                                    const json_t *origins)
{
    const struct confinement confinement = {.origins = origins};
    json_t *argv = begin_command(bwrap, &confinement);
    ADD_STRINGS(argv, "--die-with-parent", "--cap-add", "CAP_SYS_ADMIN", "--cap-add", "CAP_NET_ADMIN",
                "--cap-add", "CAP_SETPCAP", "--dir", "/tmp", "--dir", INNER_HOME);
    add_root(argv, &confinement, runtime, shared);
    return argv;
}

json_t *bubblewrap_probe_command(const char *bwrap)
{
    json_t *argv = begin_command(bwrap, &(struct confinement){0}),
           *shared = confinement_shared_paths(NULL, NULL);
    add_memory_folder(argv, "/tmp", 1000000);
    add_shared(argv, shared, NULL);
    ADD_STRINGS(argv, "/bin/true");
    json_decref(shared);
    return argv;
}

json_t *landlock_grants(const struct confinement *confinement, const char *runtime, const json_t *shared)
{
    static const char *const access_names[] = {"read", "use", "write"};
    json_t *grants = json_pack("[[s s]]", runtime, "read");
    for (size_t i = 0; i < json_array_size(shared); i++)
        json_array_append_new(grants, json_pack("[O s]", json_array_get(shared, i), "read"));
    for (size_t i = 0; i < COUNT_OF(etc_files); i++)
        json_array_append_new(grants, json_pack("[s+s]", "/etc/", etc_files[i], "read"));
    for (size_t i = 0; i < COUNT_OF(landlock_extras); i++)
        json_array_append_new(grants, json_pack("[s s]", landlock_extras[i][0], landlock_extras[i][1]));
    for (size_t i = 0; i < json_array_size(confinement->grants); i++) {
        const json_t *grant = json_array_get(confinement->grants, i);
        json_array_append_new(grants, json_pack("[s s]", json_get_text(grant, "host"),
                                                access_names[json_get_integer(grant, "access", 0)]));
    }
    return grants;
}
