#include "worker/volume/volume.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "kernelgate/crypto.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/volume/tree.h"

struct volume {
    uv_loop_t *loop;
    int holders;
    char *folder; /* Holds `home`. No sandbox sees it, so users' code cannot change its permissions. */
    char *home, *own_home, *packages;
    bool is_outside;
    uv_work_t removal;
};

static struct volume *make(uv_loop_t *loop, const struct volume_roots *roots, const char *outside)
{
    char id[17];
    crypto_random_hex(id, sizeof id);
    struct volume *volume = memory_new(sizeof *volume);
    *volume =
        (struct volume){.loop = loop,
                        .holders = 1,
                        .folder = text_format("%s/%s", roots->homes, id),
                        .home = outside ? text_copy(outside) : text_format("%s/%s/home", roots->homes, id),
                        .own_home = text_format("%s/%s/home", roots->homes, id),
                        .is_outside = outside != NULL,
                        .packages = text_format("%s/%s", roots->packages, id),
                        .removal.data = volume};
    if (mkdir(volume->folder, 0700) == 0 && mkdir(volume->own_home, 0700) == 0 &&
        mkdir(volume->packages, 0700) == 0)
        return volume;
    int error = errno;
    volume_release(volume);
    errno = error;
    return NULL;
}

struct volume *volume_open(uv_loop_t *loop, const struct volume_roots *roots)
{
    return make(loop, roots, NULL);
}

struct volume *volume_open_outside(uv_loop_t *loop, const struct volume_roots *roots, const char *home)
{
    assert(home);
    return make(loop, roots, home);
}

bool volume_is_outside(const struct volume *volume)
{
    return volume->is_outside;
}

struct volume *volume_hold(struct volume *volume)
{
    assert(volume->holders > 0);
    volume->holders++;
    return volume;
}

static void remove_folders(uv_work_t *work)
{
    const struct volume *volume = work->data;
    tree_remove(volume->folder);
    tree_remove(volume->packages);
}

static void on_folders_removed(uv_work_t *work, int status)
{
    struct volume *volume = work->data;
    free(volume->folder);
    free(volume->home);
    free(volume->own_home);
    free(volume->packages);
    free(volume);
}

void volume_release(struct volume *volume)
{
    if (!volume)
        return;
    assert(volume->holders > 0);
    if (--volume->holders == 0)
        uv_queue_work(volume->loop, &volume->removal, remove_folders, on_folders_removed);
}

const char *volume_home(const struct volume *volume)
{
    return volume->home;
}

const char *volume_own_home(const struct volume *volume)
{
    return volume->own_home;
}

const char *volume_packages(const struct volume *volume)
{
    return volume->packages;
}

int64_t volume_measure(const struct volume *volume)
{
    int64_t home_bytes = tree_measure(volume->folder), package_bytes = tree_measure(volume->packages);
    return home_bytes < 0 || package_bytes < 0 ? -1 : home_bytes + package_bytes;
}
