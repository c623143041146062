/*
 * Each session waits for a standby that has its latest variables, is saved from that, and waits for Redis to
 * name the checkpoint. Sessions are found again by name at each step, since any may have left meanwhile.
 */
#include "worker/session/save_round.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "kernelgate/bus_folders.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/session/session.h"

enum {
    STANDBY_PATIENCE_MS = 10000,
    PATIENCE_MS = 60000, /* For a session that is opening or leaving, and for Redis. */
    NAMED_PER_SESSION = 10,
};

struct member {
    char user[ID_SIZE], name[ID_SIZE], incarnation[BUS_INCARNATION_SIZE];
    int64_t epoch;
    enum {
        MEMBER_AWAITS_STANDBY,
        MEMBER_SAVING,
        MEMBER_AWAITS_REDIS,
        MEMBER_DONE,
    } state;
    uint64_t since_ms;
    int64_t version; /* Of its variables when the round began. */
    bool has_all_files;
};

struct save_round {
    struct worker *worker;
    struct member *members;
    size_t count;
    json_t *saved, *notes;
};

static __attribute__((format(printf, 4, 5))) void note(struct save_round *round, const struct member *member,
                                                       bool is_fault, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *news = text_vformat(format, arguments);
    va_end(arguments);
    char *text = text_format("The session %s of %s %s", member->name, member->user, news);
    json_array_append_new(round->notes, json_pack("{so sb}", "text", json_from_bytes(text, strlen(text)),
                                                  "is_fault", is_fault));
    free(text);
    free(news);
}

static void enter(const struct save_round *round, struct member *member, int state)
{
    member->state = state;
    member->since_ms = uv_now(round->worker->loop);
}

static void add_member(void *value, void *context)
{
    struct session *session = value;
    struct save_round *round = context;
    if (!session->bus)
        return;
    struct member *member = &round->members[round->count++];
    memcpy(member->user, session->user, ID_SIZE);
    memcpy(member->name, session->name, ID_SIZE);
    snprintf(member->incarnation, sizeof member->incarnation, "%s", session->bus->incarnation);
    member->epoch = bus_session_epoch(session->bus);
    member->version = session->backup.kernel.version;
    enter(round, member, session->parent ? MEMBER_DONE : MEMBER_AWAITS_STANDBY);
    if (session->parent)
        note(round, member, false, "is a child of %s, so its variables are never saved.",
             session->parent->name);
    else if (machine_running(session->machine))
        note(round, member, false,
             "was running the cell %s. Its variables may be those from before that cell.",
             machine_running(session->machine));
}

struct save_round *save_round_new(struct worker *worker)
{
    struct save_round *round = memory_new(sizeof *round);
    *round =
        (struct save_round){worker, memory_new((table_size(&worker->sessions) + 1) * sizeof(struct member)),
                            .saved = json_array(), .notes = json_array()};
    table_each(&worker->sessions, add_member, round);
    for (struct session *frozen = TAILQ_FIRST(&worker->frozen); frozen;
         frozen = TAILQ_NEXT(frozen, frozen_order))
        if (!frozen->parent && frozen->volume)
            json_array_append_new(round->saved, json_string(volume_id(frozen->volume)));
    return round;
}

/* A restart or a rollback may have taken the variables that it had when the round began. */
static int64_t wanted_version(const struct member *member, const struct session *session)
{
    return MIN(member->version, session->backup.kernel.version);
}

static bool has_standbys(const struct session *session)
{
    return json_get_flag(session->options, "recovery", true);
}

static void note_skipped(struct save_round *round, const struct member *member, const json_t *skipped)
{
    size_t count = json_array_size(skipped);
    for (size_t i = 0; i < MIN(count, NAMED_PER_SESSION); i++) {
        const json_t *entry = json_array_get(skipped, i);
        note(round, member, false, "could not save `%s` whole: %s", json_get_text(entry, "name"),
             json_get_text(entry, "reason"));
    }
    if (count > NAMED_PER_SESSION)
        note(round, member, false, "could not save %zu more variables or files.", count - NAMED_PER_SESSION);
}

static void judge_save(struct save_round *round, struct member *member, const struct session *session,
                       const struct failure *outcome)
{
    const json_t *checkpoint = life_checkpoint(session->life);
    const struct history_place *saved = &session->backup.checkpoint;
    member->has_all_files = checkpoint && !outcome->code;
    if (outcome->code)
        note(round, member, true, "could not be saved, so its variables are %s. %s",
             saved->version > 0 ? "those of an older checkpoint" : "missing", outcome->message);
    else if (saved->version >= wanted_version(member, session))
        note_skipped(round, member, json_object_get(checkpoint, "skipped"));
    else if (!has_standbys(session))
        note(round, member, false, "has `recovery: false`, so only its files were saved.");
    else
        note(round, member, true, "had no fresh copy of its kernel to save, so its variables are %s%s.",
             saved->version > 0 ? "those after the earlier cell " : "missing", saved->after);
}

static void step_member(struct save_round *round, struct member *member, struct session *session)
{
    const struct backup *backup = &session->backup;
    uint64_t waited_ms = uv_now(round->worker->loop) - member->since_ms;
    const struct failure *outcome = life_asked_backup_outcome(session->life);
    enum life_state state = life_state(session->life);
    if (state == LIFE_READ_ONLY) {
        enter(round, member, MEMBER_DONE); /* It cannot have changed. */
    } else if (member->state == MEMBER_AWAITS_STANDBY) {
        if (has_standbys(session) && waited_ms < STANDBY_PATIENCE_MS &&
            MAX(backup->standby.version, backup->checkpoint.version) < wanted_version(member, session))
            return;
        life_ask_for_backup(session->life);
        session_wake(session);
        enter(round, member, MEMBER_SAVING);
    } else if (member->state == MEMBER_SAVING && outcome) {
        judge_save(round, member, session, outcome);
        enter(round, member, MEMBER_AWAITS_REDIS);
    } else if (member->state == MEMBER_SAVING && state == LIFE_READY && !round->worker->stopping) {
        enter(round, member, MEMBER_SAVING); /* A save has deadlines of its own. */
    } else if (member->state == MEMBER_AWAITS_REDIS && bus_session_is_recorded(session->bus)) {
        if (member->has_all_files)
            json_array_append_new(round->saved, json_string(volume_id(session->volume)));
        enter(round, member, MEMBER_DONE);
    } else if (waited_ms > PATIENCE_MS) {
        note(round, member, true, "could not be saved, since %s. It has its earlier checkpoint, if any.",
             member->state == MEMBER_SAVING ? "it was still being opened, copied or paused after a minute"
                                            : "Redis did not record its checkpoint");
        enter(round, member, MEMBER_DONE);
    }
}

json_t *save_round_step(struct save_round *round)
{
    bool is_over = true;
    for (struct member *member = round->members; member < round->members + round->count; member++) {
        if (member->state == MEMBER_DONE)
            continue;
        struct session *session = session_find(round->worker, member->user, member->name);
        /* One that has left was closed, or saved on its way out, or else has its folder kept. */
        if (session && session->bus && text_equal(session->bus->incarnation, member->incarnation) &&
            bus_session_epoch(session->bus) == member->epoch)
            step_member(round, member, session);
        else
            member->state = MEMBER_DONE;
        is_over &= member->state == MEMBER_DONE;
    }
    return is_over ? json_pack("{sO sO}", "saved", round->saved, "notes", round->notes) : NULL;
}

void save_round_free(struct save_round *round)
{
    if (!round)
        return;
    json_decref(round->saved);
    json_decref(round->notes);
    free(round->members);
    free(round);
}
