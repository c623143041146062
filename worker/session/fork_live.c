/* Live copies: each gets a volume from snapshots of its original's, and a kernel that is a fork of a point.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/folders/folders.h"
#include "worker/launcher/nesting.h"
#include "worker/session/forking.h"
#include "worker/volume/record.h"
#include "worker/volume/snapshot.h"

enum {
    NOTICE_BYTES = 1500
};

static const char *why_impossible(const struct fork *fork)
{
    const struct session *original = fork->original;
    if (sandbox_why_no_copies(original->sandbox))
        return sandbox_why_no_copies(original->sandbox);
    if (original->plain_sandbox)
        return "The session's options still wait for approval.";
    if (original->fork.had_guest)
        return "A token for this session alone has run code in it, and that code could reach its live "
               "copies.";
    if (json_object_size(json_object_get(fork->request, "env")) > 0)
        return "A running process cannot be given other environment variables.";
    if (fork->point && link_point_rebuilds(fork->point))
        return "A library with threads of its own is in use, such as polars or JAX, and would hang in a "
               "fork.";
    return fork_excess(fork) > 0 ? "The original's worker has no room for the copies." : NULL;
}

bool fork_live_is_possible(struct fork *fork)
{
    const char *why = why_impossible(fork);
    if (why)
        fork_note_inexact(fork, why);
    return !fork->why_inexact;
}

int call_check_relatives(const struct call *call, struct failure *failure)
{
    struct session *session = call->session;
    const json_t *caller = json_object_get(call->request, "caller");
    if (!json_get_text(caller, "session") || json_get_flag(caller, "untied_maker", false) ||
        !(json_get_integer(caller, "scopes", 0) & SCOPE_EXECUTE))
        return 0;
    if (!session->sandbox || !sandbox_has_relatives(session->sandbox)) {
        session->fork.had_guest = true;
        return 0;
    }
    failure_set(
        failure, FAILURE_FORBIDDEN,
        "This token is for one session, but code in '%s' could reach its live copies or their original.",
        session->name);
    return failure_hint(failure,
                        "Make the token for a plain `fork` of it, or pause and resume it, which parts "
                        "it from the others.");
}

static void on_taken(void *context, struct snapshot *snapshot, const struct failure *failure)
{
    struct fork *fork = context;
    fork->taking = NULL;
    if (failure)
        fork_note_inexact(fork, failure->message);
    else if (fork->home)
        fork->packages = snapshot_hold(snapshot);
    else
        fork->home = snapshot_hold(snapshot);
    if (!failure && !fork->packages)
        fork_live_take_snapshots(fork);
    session_wake(fork->original);
}

void fork_live_take_snapshots(struct fork *fork)
{
    struct volume *volume = fork->original->volume;
    fork->taking =
        fork->home ? snapshot_take_packages(volume, on_taken, fork) : snapshot_take(volume, on_taken, fork);
}

static void drop_volume(struct fork_copy *place)
{
    snapshot_cancel(place->filling);
    volume_release(place->volume);
    place->filling = NULL;
    place->volume = NULL;
}

static void on_filled(void *context, const struct failure *failure)
{
    struct fork_copy *place = context;
    struct session *copy = place->session;
    place->filling = NULL;
    if (copy && failure) {
        forking_tell_original(copy, NULL, failure);
    } else if (copy) {
        volume_note_unsynced_files(place->volume);
        life_open_live_copy(copy->life);
        lifecycle_run(copy);
    }
    drop_volume(place);
}

static void open_copy(struct fork_copy *place)
{
    const struct fork *fork = place->fork;
    const struct volume *from = fork->original->volume;
    const struct worker *worker = fork->original->worker;
    struct volume_roots roots = *launcher_volume_roots(worker->launcher);
    if (!sandbox_can_see_layers(fork->original->sandbox))
        roots.keeper = NULL;
    place->volume = volume_is_outside(from) ? volume_open_outside(worker->loop, &roots, volume_home(from))
                                            : volume_open(worker->loop, &roots);
    if (!place->volume) {
        struct failure failure;
        failure_set(&failure, FAILURE_NO_CAPACITY, "The worker cannot make a copy's folders: %s.",
                    strerror(errno));
        fork_fail(place->fork, &failure);
        return;
    }
    folders_note_scratch(place->volume);
    place->stage = COPY_OPENING;
    place->is_live = true;
    place->filling = snapshot_fill(place->volume, fork->home, fork->packages, on_filled, place);
}

void fork_live_open_copies(struct fork *fork)
{
    for (size_t i = 0; i < fork->count && !fork->failure.code; i++)
        open_copy(&fork->copies[i]);
}

void fork_live_stop(struct fork *fork)
{
    for (size_t i = 0; i < fork->count; i++)
        drop_volume(&fork->copies[i]);
    snapshot_cancel(fork->taking);
    snapshot_release(fork->home);
    snapshot_release(fork->packages);
}

static struct fork_copy *opening_live(const struct session *copy)
{
    struct fork_copy *place = copy->fork.place;
    return place && place->is_live && place->stage == COPY_OPENING ? place : NULL;
}

bool forking_opens_live(const struct session *copy)
{
    return opening_live(copy) != NULL;
}

void forking_plan_sandbox(const struct session *copy, struct sandbox_options *options)
{
    const struct fork_copy *place = opening_live(copy);
    if (!place)
        return;
    options->volume = place->volume;
    options->original = place->fork->original->sandbox;
}

static bool order_kernel(void *copy, int fd)
{
    const struct fork_copy *place = opening_live(copy);
    const struct fork *fork = place ? place->fork : NULL;
    return fork && fork->point && link_point_fork_into(fork->point, fd);
}

void forking_prepare_kernel(struct session *copy)
{
    const struct fork_copy *place = opening_live(copy);
    if (place)
        sandbox_set_kernel_source(
            copy->sandbox, &(struct kernel_source){order_kernel, copy, fork_mark(place->fork) != NULL});
}

static void tell_of_left_behind(struct session *copy, const json_t *skipped)
{
    struct buffer text = {0};
    size_t i = 0, count = json_array_size(skipped);
    buffer_append_text(&text, "This session is a live copy of another, but for these.");
    for (; i < count && text.size < NOTICE_BYTES; i++)
        buffer_printf(&text, " %s: %s", json_get_text(json_array_get(skipped, i), "name"),
                      json_get_text(json_array_get(skipped, i), "reason"));
    if (i < count)
        buffer_printf(&text, " There are %zu more.", count - i);
    if (count > 0)
        machine_add_notice(copy->machine, NOTICE_OF_KERNEL, text.data);
    buffer_free(&text);
}

void forking_note_kernel(struct session *copy)
{
    const struct fork_copy *place = opening_live(copy);
    if (!place)
        return;
    const struct fork *fork = place->fork;
    machine_set_count(copy->machine, fork->cell_count);
    backup_note_copy(copy, fork->cell_count);
    if (machine_has_deferred_dependencies(fork->original->machine))
        machine_defer_dependencies(copy->machine, json_object_get(copy->options, "dependencies"));
    tell_of_left_behind(copy, link_left_behind(copy->link));
    fork_add_skipped(place->fork, link_left_behind(copy->link));
}
