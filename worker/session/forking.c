/* A fork's steps and its reply, and the events that pass between the lives of the original and its copies. */
#include "worker/session/forking.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/metrics.h"
#include "kernelgate/text.h"
#include "worker/volume/snapshot.h"
#include "worker/workspaces/workspaces.h"

static struct metric copies_made = {"kernelgate_forked_copies_total", "Sessions that were made by a fork.",
                                    "how"};

const char *fork_mark(const struct fork *fork)
{
    return json_get_text(fork->request, "mark");
}

static bool wants_live(const struct fork *fork)
{
    return json_get_flag(fork->request, "live", false);
}

void fork_fail(struct fork *fork, const struct failure *failure)
{
    if (!fork->failure.code)
        fork->failure = *failure;
    session_wake(fork->original);
}

void fork_note_inexact(struct fork *fork, const char *why)
{
    if (!fork->why_inexact)
        fork->why_inexact = text_copy(why);
}

struct fork_copy *fork_find_copy(struct fork *fork, enum copy_stage stage)
{
    for (size_t i = 0; i < fork->count; i++)
        if (fork->copies[i].stage == stage)
            return &fork->copies[i];
    return NULL;
}

int64_t fork_excess(const struct fork *fork)
{
    const struct worker *worker = fork->original->worker;
    if (worker->draining)
        return (int64_t)fork->count;
    return (int64_t)table_size(&worker->sessions) - settings_integer(worker->settings, "worker.max_sessions");
}

static void free_if_done(struct fork *fork)
{
    if (fork->original || fork->open_claims > 0)
        return;
    json_decref(fork->request);
    json_decref(fork->skipped);
    free(fork->why_inexact);
    free(fork);
}

static void make_copy(struct fork_copy *place, struct bus_session *claimed)
{
    struct session *original = place->fork->original;
    /* The copy lacks whatever its original has lost, so it is told the same. */
    json_t *details =
        json_pack("{sO so* so*}", "labels", original->labels, "unapproved", setup_to_record(original),
                  "notices", machine_export_notices(original->machine));
    json_t *options = request_options_of_copy(place->fork->request, original->options);
    struct session *copy =
        session_new(original->worker, claimed,
                    &(struct bus_assignment){.from = "fork", .options = options, .details = details});
    json_decref(options);
    json_decref(details);
    if (machine_knows_secret(original->machine))
        machine_note_secret(copy->machine);
    life_set_expiry(copy->life, session_now(copy), place->fork->request);
    copy->fork.place = place;
    place->session = copy;
    place->stage = COPY_RESERVED;
}

/* The bus always answers a claim, even once the fork is over. */
static void on_claimed(void *context, struct bus_session *claimed, const struct failure *failure)
{
    struct fork_copy *place = context;
    struct fork *fork = place->fork;
    fork->open_claims--;
    if (!fork->original) {
        if (claimed)
            bus_session_release(claimed, BUS_RELEASE_CLOSED);
        free_if_done(fork);
        return;
    }
    if (failure)
        fork_fail(fork, failure);
    else
        make_copy(place, claimed);
    if (fork->open_claims == 0)
        session_step(fork->original);
}

static void claim_names(struct fork *fork)
{
    const char *into = json_get_text(fork->request, "into");
    fork->stage = FORK_CLAIMING;
    fork->open_claims = fork->count;
    for (size_t i = 0; i < fork->count; i++) {
        struct fork_copy *place = &fork->copies[i];
        if (!into)
            crypto_random_hex(place->name, 17);
        else if (json_object_get(fork->request, "count"))
            snprintf(place->name, ID_SIZE, "%s-%zu", into, i + 1);
        else
            snprintf(place->name, ID_SIZE, "%s", into);
        bus_session_claim(fork->original->calls.blocking->bus_request, place->name, on_claimed, place);
    }
}

static void take_mark(struct fork *fork)
{
    const struct mark *mark = marks_find(fork->original, fork_mark(fork), NULL);
    fork->cell_count = mark->count;
    fork->home = mark->snapshot ? snapshot_hold(mark->snapshot) : NULL;
    if (fork->home)
        return;
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "The mark '%s' has no files for a copy to start with. %s",
                mark->name, mark->no_files);
    failure_hint(&failure, "`rewind` to it, and fork the session as it is then.");
    fork_fail(fork, &failure);
}

static void on_point_found(struct session *original, struct link_point *point, const struct failure *failure)
{
    struct fork *fork = original->fork.own;
    if (!fork)
        return;
    if (point) {
        link_point_hold(point);
        fork->point = point;
    }
    if (point && fork_mark(fork))
        take_mark(fork);
    else if (!point && (fork_mark(fork) || !original->link || link_is_dying(original->link)))
        fork_fail(fork, failure);
    else if (!point)
        fork_note_inexact(fork, failure->message);
    if (!fork->failure.code)
        claim_names(fork);
}

void forking_begin(struct session *original)
{
    json_t *request = original->calls.blocking->call.request;
    size_t count = (size_t)json_get_integer(request, "count", 1);
    struct fork *fork = original->fork.own = memory_new(sizeof *fork + count * sizeof *fork->copies);
    *fork = (struct fork){.original = original,
                          .request = json_incref(request),
                          .woke_original = original->fork.waking_request == request,
                          .skipped = json_array(),
                          .cell_count = machine_count(original->machine),
                          .count = count};
    original->fork.waking_request = NULL;
    for (size_t i = 0; i < count; i++)
        fork->copies[i].fork = fork;
    if (fork_mark(fork) || (wants_live(fork) && fork_live_is_possible(fork)))
        history_find_point(original, fork_mark(fork), on_point_found);
    else
        claim_names(fork);
}

static void release_point(struct fork *fork)
{
    if (fork->point)
        link_point_release(fork->original->link, fork->point);
    fork->point = NULL;
}

void forking_end(struct session *original, const char *closing_reason)
{
    struct fork *fork = original->fork.own;
    if (!fork)
        return;
    for (size_t i = 0; i < fork->count; i++) {
        struct session *copy = fork->copies[i].session;
        if (copy)
            copy->fork.place = NULL;
        if (copy && closing_reason) {
            life_close_copy(copy->life, closing_reason);
            lifecycle_run(copy);
        }
    }
    fork_saved_stop(fork);
    fork_live_stop(fork);
    release_point(fork);
    original->fork.own = NULL;
    fork->original = NULL;
    free_if_done(fork);
}

void forking_lose_kernel(struct session *original)
{
    struct fork *fork = original->fork.own;
    if (!fork)
        return;
    forking_cancel_save(original);
    release_point(fork);
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "The kernel died while it was being copied.");
    if (fork->stage != FORK_OPENING_SAVED)
        fork_fail(fork, &failure);
}

void fork_add_skipped(struct fork *fork, const json_t *skipped)
{
    for (size_t i = 0; i < json_array_size(skipped); i++) {
        json_t *entry = json_array_get(skipped, i);
        bool is_known = false;
        for (size_t j = 0; j < json_array_size(fork->skipped) && !is_known; j++)
            is_known = json_equal(entry, json_array_get(fork->skipped, j));
        if (!is_known)
            json_array_append(fork->skipped, entry);
    }
}

void forking_tell_original(struct session *copy, const json_t *skipped, const struct failure *failure)
{
    struct fork_copy *place = copy->fork.place;
    if (!place)
        return;
    struct fork *fork = place->fork;
    if (!failure) {
        if (!json_equal(skipped, fork->skipped)) /* Comparing long lists entry by entry would be slow. */
            fork_add_skipped(fork, skipped);
        place->stage = COPY_READY;
        metric_add(&copies_made, place->is_live ? "live" : "checkpoint", 1);
    } else if (life_state(copy->life) == LIFE_RESERVED) {
        fork_note_inexact(fork, failure->message);
        place->stage = COPY_RESERVED;
        place->is_live = false;
    } else {
        fork_fail(fork, failure);
    }
    session_wake(fork->original);
}

void forking_lose_copy(struct session *copy)
{
    struct fork_copy *place = copy->fork.place;
    if (!place)
        return;
    place->session = NULL;
    copy->fork.place = NULL;
    struct failure failure;
    failure_set(&failure, FAILURE_CONFLICT, "The copy '%s' was closed before it was ready.", copy->name);
    if (place->stage != COPY_READY)
        fork_fail(place->fork, &failure);
}

void forking_open_copies(struct session *original, json_t *checkpoint)
{
    struct fork *fork = original->fork.own;
    fork->stage = checkpoint ? FORK_OPENING_SAVED : FORK_OPENING_LIVE;
    if (checkpoint)
        fork_saved_open_copies(fork, checkpoint);
    else
        fork_live_open_copies(fork);
}

static json_t *make_reply(struct fork *fork)
{
    const struct session *original = fork->original;
    json_t *names = json_array();
    bool is_exact = !fork->woke_original;
    for (size_t i = 0; i < fork->count; i++) {
        json_array_append_new(names, json_string(fork->copies[i].name));
        is_exact &= fork->copies[i].is_live;
    }
    if (fork->woke_original) {
        json_t *resumed = life_describe_resume(original->life);
        fork_add_skipped(fork, json_object_get(resumed, "skipped"));
        json_decref(resumed);
        fork_note_inexact(fork, "The original was paused, and came back from its checkpoint.");
    }
    json_t *reply = json_pack("{sO so sb sO ss*}", "session", json_array_get(names, 0), "sessions", names,
                              "exact", is_exact, "skipped", fork->skipped, "workspace",
                              original->workspace ? original->workspace->name : NULL);
    if (wants_live(fork) && fork->why_inexact)
        json_object_set_new(reply, "reason", json_from_bytes(fork->why_inexact, strlen(fork->why_inexact)));
    if (json_object_get(fork->request, "env"))
        json_object_set_new(reply, "env_added", json_true());
    return reply;
}

static void finish(struct fork *fork)
{
    struct session *original = fork->original;
    struct failure failure = fork->failure;
    json_t *reply = failure.code ? NULL : make_reply(fork);
    forking_end(original, failure.code ? failure.message : NULL);
    life_copies_opened(original->life, reply, failure.code ? &failure : NULL);
    json_decref(reply);
}

static void save(struct fork *fork)
{
    fork->stage = FORK_SAVING;
    life_fork_by_checkpoint(fork->original->life, fork_mark(fork) != NULL);
}

void forking_step(struct session *original)
{
    struct fork *fork = original->fork.own;
    if (!fork || fork->open_claims > 0)
        return;
    bool is_opening = fork->stage == FORK_OPENING_LIVE || fork->stage == FORK_OPENING_SAVED;
    if (fork->failure.code) {
        finish(fork);
    } else if (fork->stage == FORK_CLAIMING && wants_live(fork) && fork_live_is_possible(fork)) {
        fork->stage = FORK_TAKING_SNAPSHOTS;
        fork_live_take_snapshots(fork);
    } else if (fork->stage == FORK_CLAIMING) {
        save(fork);
    } else if (fork->stage == FORK_TAKING_SNAPSHOTS && !fork->taking) {
        if (fork->packages)
            life_fork_live(original->life);
        else
            save(fork);
    } else if (is_opening && !fork_find_copy(fork, COPY_OPENING)) {
        if (fork_find_copy(fork, COPY_RESERVED))
            save(fork);
        else
            finish(fork);
    }
    lifecycle_run(original);
}

void handle_fork(struct call *call)
{
    struct session *session = call->session;
    const char *into = json_get_text(call->request, "into");
    struct failure failure = {0};
    if (session->parent) {
        failure_set(&failure, FAILURE_CONFLICT,
                    "This session shares the folder of '%s'; fork that one instead.", session->parent->name);
    } else if (json_object_size(json_object_get(call->request, "env")) > 0 &&
               machine_needs_approval(session->machine, call->request)) {
        failure_set(&failure, FAILURE_FORBIDDEN,
                    "Where code needs approval, a copy cannot be given other environment variables.");
        failure_hint(&failure, "Set them for each cell or command instead.");
    } else if (into && json_object_get(call->request, "count") && strlen(into) + strlen("-100") >= ID_SIZE) {
        failure_set(
            &failure, FAILURE_BAD_REQUEST,
            "With `count`, each copy's number is added to `into`, so that can have %d characters at most.",
            ID_SIZE - 5);
    }
    if (failure.code) {
        call_refuse(call, &failure);
        return;
    }
    call_block(call);
    life_fork(session->life);
}
