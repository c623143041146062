/* The bound on uv's cache. Installed files are hard links or copies, so emptying it harms no session. */
#include "worker/packages/internal.h"

#include <stdio.h>
#include <stdlib.h>

#include "kernelgate/crypto.h"
#include "kernelgate/file.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/launcher/internal.h"

struct trim {
    uv_work_t work;
    struct launcher *launcher;
    char *path;
    int64_t bytes;
};

static int holders;
static bool trimming;

static char *cache_path(const struct launcher *launcher)
{
    return text_format("%s/packages/cache", launcher->root);
}

char *cache_hold(const struct launcher *launcher)
{
    holders++;
    char *path = cache_path(launcher);
    folder_make(path, 0700); /* If this fails, uv says so. */
    return path;
}

static void on_trimmed(uv_work_t *work, int status)
{
    struct trim *trim = work->data;
    trimming = false;
    launcher_release(trim->launcher);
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
    const struct launcher *launcher = trim->launcher;
    char name[SANDBOX_ID_SIZE];
    crypto_random_hex(name, sizeof name);
    /* Moved aside first, to where the next start would clear it, so that no install finds half a cache. */
    char *aside = text_format("%s/packages/sessions/%s", launcher->root, name);
    bool moved = holders == 0 && !launcher->stopping &&
                 trim->bytes > settings_integer(launcher->settings, "packages.cache_mb") * MB &&
                 rename(trim->path, aside) == 0;
    free(trim->path);
    trim->path = aside;
    if (moved)
        uv_queue_work(launcher->loop, work, remove_old_cache, on_trimmed);
    else
        on_trimmed(work, 0);
}

void cache_release(struct launcher *launcher)
{
    if (--holders > 0 || trimming)
        return;
    trimming = true;
    launcher->references++;
    struct trim *trim = memory_new(sizeof *trim);
    *trim = (struct trim){.work.data = trim, .launcher = launcher, .path = cache_path(launcher)};
    uv_queue_work(launcher->loop, &trim->work, measure, on_measured);
}
