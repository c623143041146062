#include "worker/volume/volume.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "kernelgate/crypto.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/volume/internal.h"
#include "worker/volume/tree.h"

static struct volume *describe(uv_loop_t *loop, const struct volume_roots *roots, const char *id,
                               const char *outside)
{
    struct volume *volume = memory_new(sizeof *volume);
    volume->loop = loop;
    volume->holders = 1;
    volume->folder = text_format("%s/%s", roots->homes, id);
    volume->own_home = text_format("%s/home", volume->folder);
    volume->home = text_copy(outside ? outside : volume->own_home);
    volume->is_outside = outside != NULL;
    volume->packages = text_format("%s/%s", roots->packages, id);
    volume->removal.data = volume;
    uv_mutex_init(&volume->record_sync.lock);
    uv_mutex_init(&volume->files_sync.lock);
    return volume;
}

static struct volume *make(uv_loop_t *loop, const struct volume_roots *roots, const char *outside)
{
    char id[17];
    crypto_random_hex(id, sizeof id);
    struct volume *volume = describe(loop, roots, id, outside);
    if (mkdir(volume->folder, 0700) == 0 && mkdir(volume->own_home, 0700) == 0 &&
        mkdir(volume->packages, 0700) == 0)
        return volume;
    int error = errno;
    volume_release(volume);
    errno = error;
    return NULL;
}

struct volume *volume_reopen(uv_loop_t *loop, const struct volume_roots *roots, const char *id,
                             const char *outside)
{
    struct volume *volume = describe(loop, roots, id, outside);
    volume->is_kept = true;
    mkdir(volume->packages, 0700); /* A power cut, or an earlier version's start, may have taken it. */
    return volume;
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

void volume_set_outside(struct volume *volume, const char *home)
{
    if (text_equal(volume->home, home))
        return;
    free(volume->home);
    volume->home = text_copy(home);
    volume->is_outside = true;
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
    if (volume->is_kept)
        return;
    /* The record goes last, so that the next worker knows what to do with anything that is left. */
    tree_remove(volume->own_home);
    tree_remove(volume->packages);
    tree_remove(volume->folder);
}

static void on_folders_removed(uv_work_t *work, int status)
{
    struct volume *volume = work->data;
    uv_mutex_destroy(&volume->record_sync.lock);
    uv_mutex_destroy(&volume->files_sync.lock);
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

void volume_keep(struct volume *volume, bool is_kept)
{
    volume->is_kept = is_kept;
}

bool volume_has_one_holder(const struct volume *volume)
{
    return volume->holders == 1;
}

const char *volume_id(const struct volume *volume)
{
    return strrchr(volume->folder, '/') + 1;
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
