#include "cli/archive/volumes.h"

#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/volume/leftovers.h"
#include "worker/volume/record.h"
#include "worker/volume/shelf.h"

struct job {
    struct output *output;
    struct notes *notes;
    const char *launcher, *name;
    bool is_running;
    const json_t *skipped;
    struct volume_roots roots;
    json_t *records;   /* By id, of the volumes to pack. */
    json_t *snapshots; /* Those that have been packed. */
};

/* `folder` is "" or ends with a slash. */
static void pack_part(struct job *job, const char *folder, const char *id, struct tree tree)
{
    char *path = text_format("%s/%s%s", job->launcher, folder, id),
         *name = text_format("%s/%s%s", job->name, folder, id);
    tree.path = path;
    tree.name = name;
    packing_add_tree(job->output, job->notes, &tree);
    free(path);
    free(name);
}

/* A live copy's folder may hold only what it has changed of one of these. */
static void pack_snapshots(struct job *job, const char *id)
{
    static const char *const links[] = {"home-base", "packages-base"};
    for (size_t i = 0; i < COUNT_OF(links); i++) {
        char *link = text_format("%s/%s/%s", job->roots.homes, id, links[i]);
        char *snapshot = shelf_find(job->roots.shelf, link);
        if (snapshot && !json_array_has_text(job->snapshots, strrchr(snapshot, '/') + 1)) {
            json_array_append_new(job->snapshots, json_string(strrchr(snapshot, '/') + 1));
            pack_part(job, "snapshots/", strrchr(snapshot, '/') + 1, (struct tree){0});
        }
        free(snapshot);
        free(link);
    }
}

static bool is_record(const char *member)
{
    return text_equal(member, "record");
}

static bool is_content(const char *member)
{
    return !is_record(member) && !text_equal(member, "home-work") && !text_equal(member, "packages-work");
}

/*
 * A worker strikes the session from the record before it deletes a folder. So the record is copied last, and
 * a folder that was deleted under us is not taken for the session's newest.
 */
static void pack_volume(struct job *job, const char *id, const json_t *record)
{
    pack_snapshots(job, id);
    pack_part(job, "packages/sessions/", id, (struct tree){0});
    pack_part(job, "volumes/", id, (struct tree){.takes = is_content});
    pack_part(job, "volumes/", id, (struct tree){.takes = is_record, .is_ours = true});
    json_t *now = volume_read_record(&job->roots, id);
    if (!json_get_text(now, "session"))
        notes_add(
            job->notes, NOTE_SESSION,
            "The session %s of %s was paused or closed while its folder was copied. It has only what its "
            "last checkpoint before that held.",
            json_get_text(record, "session"), json_get_text(record, "user"));
    json_decref(now);
}

static void consider(void *context, const char *id)
{
    struct job *job = context;
    json_t *record = json_array_has_text(job->skipped, id) ? NULL : volume_read_record(&job->roots, id);
    if (json_get_text(record, "session") && json_get_text(record, "user"))
        json_object_set_new(job->records, id,
                            json_pack("{sO sO}", "session", json_object_get(record, "session"), "user",
                                      json_object_get(record, "user")));
    /* The next worker would set it aside for a person to look at. */
    if (!record && !job->is_running)
        pack_part(job, "volumes/", id, (struct tree){.takes = is_content});
    json_decref(record);
}

void volumes_pack(struct output *output, struct notes *notes, const char *launcher, const char *name,
                  bool is_running, const json_t *skipped)
{
    char *homes = text_format("%s/volumes", launcher), *shelf = text_format("%s/snapshots", launcher);
    struct job job = {
        output,        notes,       launcher, name, is_running, skipped, {.homes = homes, .shelf = shelf},
        json_object(), json_array()};
    /* They are listed first, so that sessions which start meanwhile do not keep the copying going. */
    leftovers_each(homes, consider, &job);
    const char *id;
    json_t *record;
    json_object_foreach(job.records, id, record) pack_volume(&job, id, record);
    pack_part(&job, "", "unclaimed", (struct tree){0});
    json_decref(job.records);
    json_decref(job.snapshots);
    free(homes);
    free(shelf);
}
