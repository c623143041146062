#include "worker/volume/volume.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "kernelgate/crypto.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/volume/layers.h"
#include "worker/volume/series.h"
#include "worker/volume/tree.h"

static struct volume *describe(uv_loop_t *loop, const struct volume_roots *roots, const char *id,
                               const char *outside)
{
    struct volume *volume = memory_new(sizeof *volume);
    volume->loop = loop;
    volume->holders = 1;
    volume->folder = text_format("%s/%s", roots->homes, id);
    volume->parts[VOLUME_HOME].place = text_format("%s/home", volume->folder);
    volume->parts[VOLUME_PACKAGES].place = text_format("%s/%s", roots->packages, id);
    for (enum volume_part part = 0; part < VOLUME_PARTS; part++)
        volume->parts[part].path = text_copy(volume->parts[part].place);
    volume->outside = text_copy(outside);
    volume->shelf = text_copy(roots->shelf);
    volume->keeper = text_copy(roots->keeper);
    volume->view = volume->view_root = -1;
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
    if (mkdir(volume->folder, 0700) == 0 && mkdir(volume_own_home(volume), 0700) == 0 &&
        mkdir(volume_packages(volume), 0700) == 0)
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
    mkdir(volume_packages(volume), 0700); /* A power cut, or an earlier version's start, may have taken it. */
    layers_reopen(volume);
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
    if (text_equal(volume->outside, home))
        return;
    free(volume->outside);
    volume->outside = text_copy(home);
}

bool volume_is_outside(const struct volume *volume)
{
    return volume->outside != NULL;
}

struct volume *volume_hold(struct volume *volume)
{
    assert(volume->holders > 0);
    volume->holders++;
    return volume;
}

static void remove_folders(uv_work_t *work)
{
    struct volume *volume = work->data;
    layers_close(volume);
    if (volume->is_kept)
        return;
    /* The record goes last, so that the next worker knows what to do with anything that is left. */
    for (enum volume_part part = 0; part < VOLUME_PARTS; part++)
        tree_remove(volume->parts[part].place);
    tree_remove(volume->folder);
}

static void on_folders_removed(uv_work_t *work, int status)
{
    struct volume *volume = work->data;
    uv_mutex_destroy(&volume->record_sync.lock);
    uv_mutex_destroy(&volume->files_sync.lock);
    free(volume->folder);
    for (enum volume_part part = 0; part < VOLUME_PARTS; part++) {
        free(volume->parts[part].place);
        free(volume->parts[part].path);
        free(volume->parts[part].base);
    }
    free(volume->outside);
    free(volume->shelf);
    free(volume->keeper);
    free(volume);
}

void volume_release(struct volume *volume)
{
    if (!volume)
        return;
    assert(volume->holders > 0);
    if (--volume->holders > 0)
        return;
    series_close(volume->series);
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

void volume_allow_snapshots(struct volume *volume, int64_t bytes)
{
    volume->snapshot_budget_bytes = bytes;
}

bool volume_is_incomplete(const struct volume *volume)
{
    return volume->is_incomplete;
}

const char *volume_id(const struct volume *volume)
{
    return strrchr(volume->folder, '/') + 1;
}

const char *volume_home(const struct volume *volume)
{
    return volume->outside ? volume->outside : volume_own_home(volume);
}

const char *volume_own_home(const struct volume *volume)
{
    return volume->parts[VOLUME_HOME].path;
}

const char *volume_packages(const struct volume *volume)
{
    return volume->parts[VOLUME_PACKAGES].path;
}

int64_t volume_measure(const struct volume *volume)
{
    /* What it shares with a snapshot counts, as it would in a copy of its own. */
    int64_t home_bytes =
        tree_measure(volume->parts[VOLUME_HOME].base ? volume_own_home(volume) : volume->folder);
    int64_t package_bytes = tree_measure(volume_packages(volume));
    return home_bytes < 0 || package_bytes < 0 ? -1 : home_bytes + package_bytes;
}
