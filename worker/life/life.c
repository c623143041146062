/* A life's beginning and end, its effects and its clock. The other rules are in the files beside this one. */
#include <stdlib.h>

#include "kernelgate/memory.h"
#include "worker/life/internal.h"

struct life *life_new(const struct life_config *config, struct moment now)
{
    struct life *life = memory_new(sizeof *life);
    life->state = config->origin == ORIGIN_FORK ? LIFE_RESERVED : LIFE_ASSIGNED;
    life->config = *config;
    life->config.session = NULL;
    life->config.remembered = life->config.expiry = life->config.checkpoint = NULL;
    life->name = text_copy(config->session);
    life->checkpoint = json_incref(config->checkpoint);
    if (config->origin == ORIGIN_LOST || undone_why_older_variables(life))
        life->undone = undone_find(config->remembered, config->checkpoint);
    STAILQ_INIT(&life->effects);

    /* A lifetime that ran out while the session was paused is dropped, since someone wants it again. */
    int64_t expires_at = json_get_integer(config->expiry, "expires_at", 0);
    life->expiry =
        (struct expiry){.used_ms = now.ms, .at_unix_ms = expires_at > now.unix_ms ? expires_at : 0};
    life_set_expiry(life, now, config->expiry);
    return life;
}

void life_free(struct life *life)
{
    assert(life->state == LIFE_ENDED && STAILQ_EMPTY(&life->effects));
    json_decref(life->checkpoint);
    json_decref(life->undone);
    json_decref(life->resumed);
    free(life->name);
    free(life);
}

struct life_effect *life_do(struct life *life, enum life_effect_type type)
{
    struct pending_life_effect *pending = memory_new(sizeof *pending);
    pending->effect.type = type;
    STAILQ_INSERT_TAIL(&life->effects, pending, order);
    return &pending->effect;
}

struct life_effect *life_do_text(struct life *life, enum life_effect_type type, const char *text)
{
    struct life_effect *effect = life_do(life, type);
    effect->text = text ? text_copy(text) : NULL;
    return effect;
}

void life_notify(struct life *life, enum notice_topic topic, const char *format, ...)
{
    struct life_effect *effect = life_do(life, DO_NOTICE);
    va_list arguments;
    va_start(arguments, format);
    effect->text = text_vformat(format, arguments);
    va_end(arguments);
    effect->number = topic;
}

bool life_take_effect(struct life *life, struct life_effect *effect)
{
    struct pending_life_effect *pending = STAILQ_FIRST(&life->effects);
    if (!pending)
        return false;
    STAILQ_REMOVE_HEAD(&life->effects, order);
    *effect = pending->effect;
    free(pending);
    return true;
}

void life_effect_clear(struct life_effect *effect)
{
    json_decref(effect->value);
    free(effect->text);
}

void life_announce(struct life *life, const char *state, const char *reason, json_t *fields)
{
    struct life_effect *effect = life_do_text(life, DO_STATUS, reason);
    effect->word = state;
    effect->value = fields;
}

static struct life_effect *end_request(struct life *life, enum life_effect_type how)
{
    assert(life->request != REQUEST_NONE);
    life->request = REQUEST_NONE;
    return life_do(life, how);
}

void life_reply(struct life *life, json_t *fields)
{
    bool is_pause = life_is_asked_to_pause(life);
    struct life_effect *reply = end_request(life, DO_REPLY);
    reply->value = fields;
    reply->flag = is_pause;
}

void life_refuse(struct life *life, const struct failure *failure)
{
    end_request(life, DO_REFUSE)->failure = *failure;
}

void life_keep_checkpoint(struct life *life, json_t *description, bool with_prompts)
{
    json_decref(life->checkpoint);
    life->checkpoint = json_incref(description);
    struct life_effect *effect = life_do(life, DO_KEEP_CHECKPOINT);
    effect->value = json_incref(description);
    effect->flag = with_prompts;
}

void life_saved(struct life *life, struct moment now, json_t *description, const struct failure *failure)
{
    assert(life_is_saving(life));
    bool for_copy = life->state == LIFE_SAVING_FOR_COPY;
    life->state = LIFE_READY;
    if (failure)
        life_do(life, DO_SAVE_FAILED)->failure = *failure;
    if (for_copy)
        fork_saved(life, description, failure);
    else
        departure_saved(life, now, description, failure);
}

void life_stop_everything(struct life *life, const char *reason)
{
    bool restoring =
        life->state == LIFE_OPENING && (life->step == OPENING_FILES || life->step == OPENING_VARIABLES);
    backup_cancel(life);
    life_do(life, DO_DETACH);
    fork_abandon(life);
    if (restoring || life_is_saving(life))
        life_do(life, DO_CANCEL_JOB);
    life_stop_kernel(life);
    life_do_text(life, DO_ABORT_CELLS, reason);
    life_do(life, DO_RELEASE_MODULES);
}

void life_end(struct life *life, enum life_ending ending, const char *reason)
{
    static const struct {
        const char *word;
        const char *status;        /* What its last event says, or NULL for no event. */
        enum failure_code refusal; /* For its open requests. With none, they follow the session. */
    } endings[] = {
        [ENDING_CLOSED] = {"closed", "closed", FAILURE_NOT_FOUND},
        [ENDING_PAUSED] = {"paused", "paused", FAILURE_NONE},
        [ENDING_MOVED] = {"moved", "paused", FAILURE_NONE},
        [ENDING_LOST] = {"lost", "lost", FAILURE_CONFLICT},
        [ENDING_FENCED] = {"fenced", NULL, FAILURE_UNAVAILABLE},
    };
    assert(life->state != LIFE_ENDED);
    if (life->state == LIFE_FROZEN) {
        life_end_frozen(life, reason);
        return;
    }
    life_stop_everything(life, reason);
    life->state = LIFE_ENDED;

    const char *status = endings[ending].status;
    if (status && ending != ENDING_MOVED)
        life_do(life, DO_CANCEL_PROMPTS);
    if (status)
        life_announce(life, status, reason, NULL);

    struct failure refusal = {0};
    if (endings[ending].refusal)
        failure_set(&refusal, endings[ending].refusal, "The session '%s' %s %s. %s", life->name,
                    status ? "is" : "was", status ? status : "lost", reason);
    if (refusal.code && life->request != REQUEST_NONE)
        life_refuse(life, &refusal);
    life_do(life, DO_DISMISS_CALLS)->failure = refusal;

    if (ending == ENDING_CLOSED && life->checkpoint)
        life_do(life, DO_DELETE_CHECKPOINT)->value = json_incref(life->checkpoint);
    struct life_effect *release = life_do_text(life, DO_RELEASE, reason);
    release->number = ending;
    release->word = endings[ending].word;

    /* After the release, so that whoever hears `ok` finds the session paused. */
    if (life_is_asked_to_pause(life))
        life_reply(life, json_pack("{sO*}", "skipped", json_object_get(life->checkpoint, "skipped")));
    assert(life->request == REQUEST_NONE);
}

void life_close(struct life *life, const char *reason)
{
    life_end(life, ENDING_CLOSED, reason);
}

void life_fenced(struct life *life)
{
    life_end(life, ENDING_FENCED, "Its worker was taken for dead.");
}

void life_tick(struct life *life, struct moment now, const struct life_activity *activity)
{
    if (life_tick_kernel(life, now, activity))
        return;
    expiry_tick(life, now, activity);
    freezing_tick(life, now, activity);
    departure_tick(life, now, activity);
    backup_tick(life, now, activity);
}

int64_t life_deadline(const struct life *life, struct moment now, const struct life_activity *activity)
{
    int64_t first = life->kernel == KERNEL_STARTING ? life->kernel_deadline_ms : NEVER;
    int64_t expiry = expiry_deadline(life, now, activity), departure = departure_deadline(life, activity);
    int64_t frozen = freezing_deadline(life, now);
    first = backup_deadline(life) < first ? backup_deadline(life) : first;
    first = expiry < first ? expiry : first;
    first = frozen < first ? frozen : first;
    return departure < first ? departure : first;
}

enum life_state life_state(const struct life *life)
{
    return life->state;
}

bool life_is_awake(const struct life *life)
{
    static const bool awake[LIFE_ENDED + 1] = {[LIFE_READY] = true,
                                               [LIFE_READ_ONLY] = true,
                                               [LIFE_RESTARTING] = true,
                                               [LIFE_CLAIMING_NAME] = true,
                                               [LIFE_AWAITING_COPY] = true};
    return awake[life->state];
}

bool life_is_giving_up_folder(const struct life *life)
{
    return life->state == LIFE_QUIETING || life->state == LIFE_SAVING_TO_LEAVE ||
           life->state == LIFE_FREEZING;
}

bool life_takes_requests(const struct life *life)
{
    return life_is_awake(life) && life->request == REQUEST_NONE;
}

bool life_is_saving(const struct life *life)
{
    return life->state == LIFE_SAVING_FOR_COPY || life->state == LIFE_SAVING_TO_LEAVE;
}

bool life_is_asked_to_pause(const struct life *life)
{
    return life->request == REQUEST_PAUSE || life->request == REQUEST_PAUSE_FILES;
}

const struct failure *life_load_error(const struct life *life)
{
    return life->state == LIFE_READ_ONLY ? &life->load_error : NULL;
}

json_t *life_checkpoint(const struct life *life)
{
    return life->checkpoint;
}

bool has_saved_variables(const json_t *description)
{
    return json_object_get(description, "python") != NULL;
}
