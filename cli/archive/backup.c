/*
 * `backup` copies a running `up` in an order that needs no pause: live sessions are saved, then come Redis's
 * records, the folders that no checkpoint stands for, and the store, from which nothing is deleted meanwhile.
 * So whatever the records and folders name is in the archive.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#include "cli/archive/format.h"
#include "cli/archive/hold.h"
#include "cli/archive/interruption.h"
#include "cli/archive/layout.h"
#include "cli/archive/volumes.h"
#include "cli/commands.h"
#include "cli/host/last_settings.h"
#include "cli/host/state.h"
#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/volume/leftovers.h"
#include "worker/volume/tree.h"

/* One state folder. */
struct source {
    struct output *output;
    struct notes *notes;
    const struct settings *settings; /* For `state.dir`. */
    const char *name;                /* In the archive. */
    json_t *last_settings;
    struct hold hold;
};

static const char *folder_of(const struct source *source)
{
    return settings_text(source->settings, "state.dir");
}

/* `elsewhere` is NULL for an entry that is in its usual place. */
static void pack_entry(struct source *source, const char *entry, const char *elsewhere, struct tree tree)
{
    char *usual = state_path(source->settings, entry), *name = text_format("%s/%s", source->name, entry);
    tree.path = elsewhere ? elsewhere : usual;
    tree.name = name;
    if (elsewhere && access(elsewhere, F_OK) != 0)
        notes_add(source->notes, NOTE_FAULT, "%s is left out: %s.", elsewhere, strerror(errno));
    else
        packing_add_tree(source->output, source->notes, &tree);
    if (elsewhere && !tree_is_empty(usual))
        notes_add(source->notes, NOTE_GENERAL, "%s is left out, since `up` uses %s in its place.", usual,
                  elsewhere);
    free(usual);
    free(name);
}

static void pack_redis(struct source *source)
{
    if (!last_settings_has_own_redis(source->last_settings)) {
        notes_add(
            source->notes, NOTE_GENERAL,
            "The Redis of --redis is left out, and with it tokens, the toolbox, logs, the audit and the "
            "sessions' records. Back it up by its own means.");
    } else if (!json_get_text(source->hold.notice, "redis_socket")) {
        pack_entry(source, "redis", NULL, (struct tree){.is_ours = true});
    } else {
        /* Redis takes a dump of this name as the start of its append-only file. */
        char *name = text_format("%s/redis/appendonly.aof", source->name);
        int fd = output_make_scratch(source->output);
        if (fd >= 0 && hold_dump_redis(&source->hold, fd, source->output->failure) == 0)
            packing_add_file(source->output, name, fd);
        if (fd >= 0)
            close(fd);
        free(name);
    }
}

static bool is_checkpoint(const char *member)
{
    return text_starts_with(member, "pieces-") || text_starts_with(member, "checkpoint-");
}

static void pack_sessions(struct source *source)
{
    const char *store = last_settings_text(source->last_settings, "store.url");
    bool has_store = !store || text_starts_with(store, "file:///");
    bool has_checkpoints = has_store && last_settings_has_own_redis(source->last_settings);
    char *launcher = state_path(source->settings, "worker/launcher"),
         *name = text_format("%s/worker/launcher", source->name);
    volumes_pack(source->output, source->notes, launcher, name, source->hold.notice != NULL,
                 has_checkpoints ? json_object_get(source->hold.report, "saved") : NULL);
    free(launcher);
    free(name);
    if (has_store)
        pack_entry(source, "store", store ? store + strlen("file://") : NULL,
                   (struct tree){.takes = is_checkpoint, .is_ours = true});
    else
        notes_add(
            source->notes, NOTE_GENERAL,
            "The store %s is left out, and with it all variables and paused sessions' files. Back it up by "
            "its own means.",
            store);
}

static void pack_settings(struct source *source)
{
    const char *folder = last_settings_text(source->last_settings, "workspaces.folder");
    const json_t *secrets = json_object_get(source->last_settings, "secrets");
    if (folder && *folder)
        notes_add(source->notes, NOTE_GENERAL,
                  "The folder %s, which is served as the workspace `default`, is left out.", folder);
    for (size_t i = 0; i < json_array_size(secrets); i++)
        notes_add(source->notes, NOTE_GENERAL, "The secret setting %s is left out.",
                  json_string_value(json_array_get(secrets, i)));
    char *name = text_format("%s/" LAST_SETTINGS, source->name), *text = json_to_text(source->last_settings);
    output_add_text(source->output, name, text);
    free(name);
    free(text);
}

static void pass_on_report(struct source *source)
{
    const json_t *notes = json_object_get(source->hold.report, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++) {
        const json_t *note = json_array_get(notes, i);
        notes_add(source->notes, json_get_flag(note, "is_fault", false) ? NOTE_FAULT : NOTE_SESSION, "%s",
                  json_get_text(note, "text"));
    }
}

/* With no `up` running, the command's own settings can say where the data is. An earlier version wrote down
 * none. */
static json_t *find_settings(const struct source *source)
{
    static const char *const places[] = {"store.url", "workspaces.dir"};
    char *path = state_path(source->settings, LAST_SETTINGS);
    json_t *own = last_settings_describe(source->settings);
    json_t *record = access(path, F_OK) == 0 ? last_settings_read(source->settings) : json_incref(own);
    for (size_t i = 0; i < COUNT_OF(places) && !source->hold.notice; i++)
        if (last_settings_text(own, places[i]))
            json_object_set_new(json_object_get(record, "values"), places[i],
                                json_string(last_settings_text(own, places[i])));
    json_decref(own);
    free(path);
    return record;
}

static bool is_other(const char *member)
{
    return layout_kind_of(member) == LAYOUT_OTHER;
}

static void pack_state(struct source *source)
{
    struct failure *failure = source->output->failure;
    if (failure->code)
        return;
    if (hold_take(&source->hold, source->settings, failure) == 0) {
        source->last_settings = find_settings(source);
        pass_on_report(source);
        pack_redis(source);
        pack_sessions(source);
        /* Workspaces can be large, and a running `up` need not wait for them. */
        if (source->hold.notice && hold_check(&source->hold, failure) == 0)
            hold_release(&source->hold);
        pack_entry(source, "workspaces", last_settings_text(source->last_settings, "workspaces.dir"),
                   (struct tree){.link_depth = 2});
        packing_add_tree(source->output, source->notes,
                         &(struct tree){folder_of(source), source->name, is_other, .link_depth = 1});
        pack_settings(source);
        json_decref(source->last_settings);
    }
    hold_release(&source->hold);
}

static void pack_if_nested(void *context, const char *entry)
{
    const struct source *outer = context;
    if (layout_kind_of(entry) != LAYOUT_NESTED || outer->output->failure->code)
        return;
    struct settings *settings = settings_new();
    char *path = state_path(outer->settings, entry), *name = text_format("%s/%s", outer->name, entry);
    if (settings_set(settings, "state.dir", path, outer->output->failure) == 0)
        pack_state(&(struct source){outer->output, outer->notes, settings, name});
    settings_free(settings);
    free(path);
    free(name);
}

static void note_if_kept(void *has_data, const char *entry)
{
    enum layout_kind kind = layout_kind_of(entry);
    *(bool *)has_data |= kind == LAYOUT_SERVICES || kind == LAYOUT_NESTED;
}

/* A wrong folder must not yield an empty archive that passes for a backup. */
static int find_state(struct settings *settings, struct failure *failure)
{
    char *folder = state_folder(settings), *absolute = realpath(folder, NULL);
    bool has_data = false;
    if (absolute)
        leftovers_each(absolute, note_if_kept, &has_data);
    if (settings_text(settings, "client.url")[0] != '\0' && !has_data)
        failure_set(failure, FAILURE_BAD_REQUEST,
                    "A backup is made on the host of `up`, from its --state-dir, and not through --url.");
    else if (!absolute || access(absolute, R_OK | X_OK) != 0)
        failure_set(
            failure, FAILURE_BAD_REQUEST,
            "Cannot read the state folder %s (%s): run this as its owner, or name another with --state-dir.",
            folder, strerror(errno));
    else if (!has_data)
        failure_set(failure, FAILURE_BAD_REQUEST,
                    "%s holds no data of `up`: name its folder with --state-dir.", folder);
    else if (settings_set(settings, "state.dir", absolute, failure) == 0)
        state_check_finished(settings, failure);
    free(absolute);
    free(folder);
    return failure->code;
}

static void pack_all(struct output *output, struct notes *notes, const struct settings *settings)
{
    char *manifest = text_format("{\"format\": %d, \"version\": \"%s\", \"created_at\": %lld}\n",
                                 FORMAT_VERSION, KERNELGATE_VERSION, (long long)clock_unix_ms());
    output_add_text(output, FORMAT_MANIFEST, manifest);
    free(manifest);
    struct source source = {output, notes, settings, FORMAT_STATE};
    pack_state(&source);
    leftovers_each(folder_of(&source), pack_if_nested, &source);
    notes_finish(notes);
    output_add_text(output, FORMAT_NOTES, notes->text.size > 0 ? notes->text.data : "");
}

static void report(const struct output *output, const struct notes *notes, const struct settings *settings)
{
    const char *but = notes->counts[NOTE_FAULT] > 0 ? ", but not all of it: see above" : "";
    if (output->path)
        printf("Backed up %s to %s (%.1f MB)%s.\n", settings_text(settings, "state.dir"), output->path,
               (double)output->bytes / 1e6, but);
    else
        fprintf(stderr, "Backed up %s%s.\n", settings_text(settings, "state.dir"), but);
}

int command_backup(struct options *options)
{
    struct failure failure = {0};
    struct notes notes = {0};
    struct output output;
    if (find_state(options->settings, &failure) != 0)
        return command_fail(&failure, EX_USAGE);
    interruption_catch();
    if (output_open(&output, options->operand, &failure) == 0)
        pack_all(&output, &notes, options->settings);
    int status = notes.counts[NOTE_FAULT] > 0 ? EX_IOERR : EXIT_SUCCESS;
    if (output_commit(&output) == 0) {
        report(&output, &notes, options->settings);
    } else {
        interruption_check(&failure);
        failure_hint(&failure, "No backup was made.");
        status = command_fail(&failure, failure.code == FAILURE_BAD_REQUEST ? EX_USAGE : EXIT_FAILURE);
    }
    output_close(&output);
    buffer_free(&notes.text);
    return status;
}
