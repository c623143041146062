#include "tests/unit/machine/story.h"

#include <stdio.h>
#include <string.h>

#include "kernelgate/buffer.h"

struct story story;
static struct buffer trace;

static void note(const char *word, const char *first, const char *second)
{
    buffer_printf(&trace, "%s%s%s%s%s%s", trace.size ? " " : "", word, first ? ":" : "", first ? first : "",
                  second ? ":" : "", second ? second : "");
}

static void note_event(json_t *event)
{
    static const char *const details[] = {"status", "outcome", "kind", "ename", "state", NULL};
    const char *type = json_get_text(event, "type"), *detail = NULL;
    for (size_t i = 0; details[i] && !detail; i++)
        detail = json_get_text(event, details[i]);
    note(type, json_get_text(event, "execution"), detail);
    json_object_set(story.last, type, event);
}

/* Plays the part of a log that stores, and a folder that is measured, with no delay. */
static void settle(void)
{
    static const char *const words[] = {[EFFECT_INSTALL] = "INSTALL",  [EFFECT_CANCEL_INSTALL] = "CANCEL",
                                        [EFFECT_RUN] = "RUN",          [EFFECT_INTERRUPT] = "SIGINT",
                                        [EFFECT_KILL] = "KILL",        [EFFECT_ANSWER] = "ANSWER",
                                        [EFFECT_DECISION] = "DECISION"};
    struct effect effect;
    while (machine_take_effect(story.machine, &effect)) {
        if (effect.type == EFFECT_EVENT)
            note_event(effect.event);
        else if (effect.type == EFFECT_MEASURE)
            machine_measured(story.machine, story.now, &(struct measurement){0});
        else if (effect.type != EFFECT_BEGIN && effect.type != EFFECT_KEEP_NOTICES)
            note(words[effect.type], effect.text, NULL);
        if (effect.type == EFFECT_ANSWER)
            json_object_set(story.last, "kernel got", effect.value);
        if (effect.type == EFFECT_EVENT && story.stores_at_once)
            machine_stored(story.machine, story.now, json_get_integer(effect.event, "seq", 0));
        effect_clear(&effect);
    }
}

void story_expect(const char *text, const char *file, int line)
{
    settle();
    _assert_string_equal(trace.size ? trace.data : "", text, file, line);
    buffer_free(&trace);
}

void skip_trace(void)
{
    settle();
    buffer_free(&trace);
}

static json_t *parse(const char *text)
{
    char copy[512];
    snprintf(copy, sizeof copy, "%s", text);
    for (char *quote = strchr(copy, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    json_t *value = json_loads(copy, JSON_DECODE_ANY, NULL);
    assert_non_null(value);
    return value;
}

bool last_has(const char *type, const char *key, const char *text)
{
    json_t *wanted = parse(text);
    const json_t *event = json_object_get(story.last, type);
    bool equal = json_equal(key ? json_object_get(event, key) : event, wanted);
    json_decref(wanted);
    return equal;
}

enum failure_code send_request(rule *decide, const char *text)
{
    json_t *request = parse(text);
    json_t *usual = parse("{'code':'1','by':{'token_id':'agent'},'caller':{'scopes':31}}");
    json_object_update_missing(request, usual);
    json_object_update_missing_new(
        request,
        json_pack("{sO*}", "prompt", json_object_get(json_object_get(story.last, "ask_user"), "prompt")));
    struct failure failure = {0};
    json_t *reply = decide(story.machine, story.now, request, &failure);
    assert_true((!reply) == (failure.code != FAILURE_NONE));
    json_object_set_new(story.last, "ok", reply);
    json_decref(request);
    json_decref(usual);
    settle();
    return failure.code;
}

void kernel_asks(const char *text)
{
    json_t *prompt = parse(text);
    machine_kernel_asked(story.machine, story.now, 7, prompt);
    json_decref(prompt);
    settle();
}

void cell_ends(const char *status)
{
    machine_cell_ended(story.machine, story.now, status, NULL);
    settle();
}

void kernel_dies(bool rolled_back, const char *undone)
{
    json_t *ids = undone ? json_pack("[s]", undone) : NULL;
    machine_kernel_died(story.machine, story.now,
                        &(struct kernel_death){"SIGSEGV.", "", NULL, rolled_back, ids});
    json_decref(ids);
    settle();
}

void pass_ms(int64_t ms, bool standby)
{
    int64_t end = story.now.ms + ms;
    while (machine_deadline(story.machine) <= end) {
        story.now.ms = machine_deadline(story.machine);
        machine_note_activity(story.machine, story.now, 0, story.sleeping);
        machine_tick(story.machine, story.now, standby);
        settle();
    }
    story.now.ms = end;
}

void begin_cell(const char *request)
{
    assert_int_equal(send_request(machine_execute, request), 0);
    skip_trace();
}

int story_set_up(void **state)
{
    story.now = (struct moment){1000, 1700000000000};
    story.last = json_object();
    story.stores_at_once = true;
    story.sleeping = false;
    story.machine =
        machine_new(&(struct machine_config){.session = "s", .incarnation = "abc", .grace_ms = 2000});
    machine_set_available(story.machine, story.now, true);
    return 0;
}

int story_tear_down(void **state)
{
    machine_free(story.machine);
    json_decref(story.last);
    buffer_free(&trace);
    return 0;
}

enum failure_code execute_numbered(int number)
{
    char request[32];
    snprintf(request, sizeof request, "{'id':'e%d'}", number);
    return send_request(machine_execute, request);
}
