/* The bound on the download cache. Installed files are copies, so emptying it harms no session. */
#include "worker/launcher/internal.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernelgate/crypto.h"
#include "kernelgate/file.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

struct trim {
    uv_work_t work;
    struct environment *environment;
    char *path;
    int64_t bytes;
};

void package_cache_hold(struct environment *environment)
{
    environment->cache.holders++;
    folder_make(environment->cache.path, 0700); /* If this fails, uv says so. */
}

static void on_trimmed(uv_work_t *work, int status)
{
    struct trim *trim = work->data;
    trim->environment->cache.trimming = false;
    launcher_release(trim->environment->launcher);
    free(trim->path);
    free(trim);
}

static void remove_old_cache(uv_work_t *work)
{
    tree_remove(((struct trim *)work->data)->path);
}

static void measure(uv_work_t *work)
{
    struct trim *trim = work->data;
    trim->bytes = tree_measure(trim->path);
}

static void on_measured(uv_work_t *work, int status)
{
    struct trim *trim = work->data;
    const struct launcher *launcher = trim->environment->launcher;
    char name[SANDBOX_ID_SIZE];
    crypto_random_hex(name, sizeof name);
    /* Moved aside first, to where the next start would clear it, so that no install finds half a cache. */
    char *aside = text_format("%s/%s", launcher->installed, name);
    bool moved = trim->environment->cache.holders == 0 && !launcher->stopping &&
                 trim->bytes > settings_integer(launcher->settings, "packages.cache_mb") * MB &&
                 rename(trim->path, aside) == 0;
    free(trim->path);
    trim->path = aside;
    if (moved)
        uv_queue_work(launcher->loop, work, remove_old_cache, on_trimmed);
    else
        on_trimmed(work, 0);
}

void package_cache_release(struct environment *environment)
{
    struct launcher *launcher = environment->launcher;
    struct package_cache *cache = &environment->cache;
    assert(cache->holders > 0);
    if (--cache->holders > 0 || cache->trimming)
        return;
    cache->trimming = true;
    launcher_hold(launcher);
    struct trim *trim = memory_new(sizeof *trim);
    *trim = (struct trim){.work.data = trim, .environment = environment, .path = text_copy(cache->path)};
    uv_queue_work(launcher->loop, &trim->work, measure, on_measured);
}
