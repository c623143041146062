#include "worker/checkpoint/steps.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "kernelgate/clock.h"
#include "worker/checkpoint/tar.h"
#include "worker/checkpoint/tree.h"
#include "worker/checkpoint/variables.h"
#include "worker/volume/beneath.h"

void step_free(struct step *step)
{
    free(step->home);
    free(step->packages);
    json_decref(step->unsettled);
    for (enum part_kind part = 0; part < PART_KINDS; part++) {
        inventory_release(step->previous[part]);
        inventory_release(step->inventories[part]);
    }
}

static const char *folder_of(const struct step *step, enum part_kind part)
{
    return part == PART_FILES ? step->home : part == PART_PACKAGES ? step->packages : NULL;
}

/* Takes the next block of the variables. False if it wants no more. */
typedef bool variables_taker(void *context, const void *data, size_t size);

static void read_variables(const struct pool *from, struct inventory *inventory, variables_taker *take,
                           void *context)
{
    const void *data;
    if (from->id.format == 1) {
        struct part *part = part_open(from->store, &from->id, "variables", from->stop, from->failure);
        for (ssize_t size; part && (size = part_read(part, &data)) > 0 && take(context, data, size);)
            continue;
        part_close(part);
        return;
    }
    struct index index = {0};
    if (index_read(&index, from) == 0) {
        struct reader *reader = reader_new(from, &index, PART_VARIABLES, inventory);
        struct extent extent;
        while ((data = reader_next_extent(reader, &extent)) && take(context, data, extent.piece.size))
            continue;
        reader_free(reader);
    }
    index_free(&index);
}

static struct pool kept_pool(const struct step *step)
{
    struct pool pool = step->pool;
    pool.id = step->kept;
    return pool;
}

static void copy_kept_variables(const struct step *step, variables_taker *take, void *context)
{
    struct pool from = kept_pool(step);
    struct inventory *unused = inventory_new();
    read_variables(&from, unused, take, context);
    inventory_release(unused);
}

static bool copy_to_part(void *part, const void *data, size_t size)
{
    return part_write(part, data, size) == 0;
}

static bool copy_to_writer(void *writer, const void *data, size_t size)
{
    struct extent extent = {0};
    return writer_put(writer, data, size, &extent.piece) == 0 && writer_add_extent(writer, &extent) == 0;
}

/* Format 1, for a cluster in which some worker reads no other. */
static void save_whole(struct step *step, enum part_kind kind)
{
    struct part *part =
        part_create(step->pool.store, &step->pool.id, PART_NAMES[kind], &step->stop, &step->failure);
    if (!part)
        return;
    if (kind != PART_VARIABLES)
        tar_pack(folder_of(step, kind), kind == PART_PACKAGES, part, &step->failure);
    else if (step->kept.format)
        copy_kept_variables(step, copy_to_part, part);
    else
        variables_receive_whole(step, part);
    if (!step->failure.code)
        part_finish(part);
    step->written = step->bytes += part_size(part);
    part_close(part);
}

static void name_kept_variables(struct step *step, struct index_part *result, const json_t *stored)
{
    struct pool from = kept_pool(step);
    struct index index = {0};
    index_read(&index, &from);
    *result = index.parts[PART_VARIABLES];
    index.parts[PART_VARIABLES] = (struct index_part){0};
    index_free(&index);
    for (size_t i = 0; i < result->packs.count && !step->failure.code; i++) {
        const struct pack *pack = map_at(&result->packs, i);
        if (!json_object_get(stored, pack_name(PART_VARIABLES, pack->id).text))
            part_damaged("variables", "is missing from the store", &step->failure);
    }
    step->inventories[PART_VARIABLES] = inventory_hold(step->previous[PART_VARIABLES]);
}

static void save_pieces(struct step *step, enum part_kind part, struct index_part *result,
                        const json_t *stored)
{
    if (part == PART_VARIABLES && id_shares_pool(&step->kept, &step->pool.id)) {
        name_kept_variables(step, result, stored);
        return;
    }
    step->inventories[part] = inventory_new();
    struct writer writer = {.pool = &step->pool,
                            .previous = step->previous[part],
                            .inventory = step->inventories[part],
                            .part = part,
                            .result = result};
    writer_begin(&writer, stored);
    if (part != PART_VARIABLES)
        tree_save(folder_of(step, part), &writer, step->unsettled);
    else if (step->kept.format)
        copy_kept_variables(step, copy_to_writer, &writer);
    else
        variables_receive_pieces(step, &writer);
    writer_end(&writer);
    step->written += writer.written;
}

static int stop_at_first(void *context, const struct walk_entry *entry)
{
    return -ENOTEMPTY;
}

static bool is_empty(const char *path)
{
    int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return errno == ENOENT;
    int rv = beneath_walk(folder, &(struct walker){.visit = stop_at_first}, NULL);
    close(folder);
    return rv == 0;
}

void step_save(struct step *step)
{
    if (step->packages && is_empty(step->packages)) {
        free(step->packages);
        step->packages = NULL;
    }
    bool whole = step->pool.id.format == 1, has_variables = step->pipe >= 0 || step->kept.format;
    json_t *stored = save_generation(step->pool.id.save) > 1 ? pool_list(&step->pool) : NULL;
    struct index index = {0};
    step->unsettled = json_array();
    /* Variables come first: pickling can flush open files, and the checkpoint must hold those bytes. */
    for (enum part_kind part = 0; part < PART_KINDS; part++) {
        if (!step->failure.code && (part == PART_VARIABLES ? has_variables : !!folder_of(step, part))) {
            if (whole)
                save_whole(step, part);
            else
                save_pieces(step, part, &index.parts[part], stored);
        }
        step->bytes += index.parts[part].bytes;
        if (step->pipe >= 0)
            variables_close(step);
    }
    if (!step->failure.code && step->renews)
        step_renew(step);
    if (!step->failure.code && !whole)
        index_write(&index, &step->pool, &step->written);
    index_free(&index);
    json_decref(stored);
}

static void restore_folder(struct step *step, enum part_kind kind, const struct index *index)
{
    if (step->pool.id.format == 1) {
        struct part *part =
            part_open(step->pool.store, &step->pool.id, PART_NAMES[kind], &step->stop, &step->failure);
        if (part)
            tar_unpack(folder_of(step, kind), kind == PART_PACKAGES, part, &step->failure);
        part_close(part);
        return;
    }
    step->inventories[kind] = inventory_new();
    struct reader *reader = reader_new(&step->pool, index, kind, step->inventories[kind]);
    tree_restore(folder_of(step, kind), kind == PART_PACKAGES, reader, step->inventories[kind],
                 &step->failure);
    reader_free(reader);
}

void step_restore_files(struct step *step)
{
    struct index index = {0};
    if (step->pool.id.format != 1 && (step->home || step->packages))
        index_read(&index, &step->pool);
    for (enum part_kind part = PART_FILES; part < PART_KINDS && !step->failure.code; part++) {
        if (folder_of(step, part))
            restore_folder(step, part, &index);
    }
    index_free(&index);
}

static bool feed_kernel(void *step, const void *data, size_t size)
{
    return variables_feed(step, data, size);
}

void step_feed_variables(struct step *step)
{
    inventory_release(
        step->inventories[PART_VARIABLES]); /* From the first load, if this is the careful one. */
    step->inventories[PART_VARIABLES] = inventory_new();
    read_variables(&step->pool, step->inventories[PART_VARIABLES], feed_kernel, step);
    variables_close(step);
}

void step_renew(struct step *step)
{
    pool_renew(&step->pool, step->expires_at_ms);
}

void step_prune(struct step *step)
{
    pool_prune(&step->pool);
}

void step_abandon(struct step *step)
{
    if (step->pool.id.format == 1)
        step_delete(step);
    else
        pool_abandon(&step->pool);
}

void step_delete(struct step *step)
{
    if (step->pool.id.format == 1)
        store_delete(step->pool.store, step->pool.id.group, &step->stop, &step->failure);
    else
        pool_delete(&step->pool);
}

static void sweep_group(struct step *step, int format, const char *group)
{
    int64_t expiry_ms = group_expiry_ms(format, group);
    if (expiry_ms == 0 || expiry_ms >= clock_unix_ms())
        return;
    struct failure failure = {0}; /* One group's failure must not stop the others. */
    struct pool pool = {step->pool.store, {format}, &step->stop, &failure};
    snprintf(pool.id.group, sizeof pool.id.group, "%s", group);
    /* A group of format 1 has a lease too, if it came back from an archive. */
    if (pool_sweep(&pool) != 0)
        step->failure = failure;
}

void step_sweep(struct step *step)
{
    for (int format = 1; format <= NEWEST_FORMAT; format++) {
        json_t *groups = json_array();
        int rv = store_list(step->pool.store, id_prefix(format), groups, &step->stop, &step->failure);
        for (size_t i = 0; rv == 0 && !step->stop && i < json_array_size(groups); i++)
            sweep_group(step, format, json_string_value(json_array_get(groups, i)));
        json_decref(groups);
    }
}
