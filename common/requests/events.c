#include "kernelgate/events.h"

#include <assert.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"

static const char *const NAMES[EVENT_TYPE_COUNT] = {
    [EVENT_QUEUED] = "queued",
    [EVENT_STARTED] = "started",
    [EVENT_STREAM] = "stream",
    [EVENT_DISPLAY] = "display",
    [EVENT_RESULT] = "result",
    [EVENT_CLEAR] = "clear",
    [EVENT_ERROR] = "error",
    [EVENT_COMM] = "comm",
    [EVENT_TRUNCATED] = "truncated",
    [EVENT_ASK_USER] = "ask_user",
    [EVENT_ANSWERED] = "answered",
    [EVENT_DONE] = "done",
    [EVENT_STATUS] = "status",
    [EVENT_GAP] = "gap",
    [EVENT_REWOUND] = "rewound",
    [EVENT_POINTS] = "points",
    [EVENT_JOB_STARTED] = "job_started",
    [EVENT_JOB_OUTPUT] = "job_output",
    [EVENT_JOB_TRUNCATED] = "job_truncated",
    [EVENT_JOB_DONE] = "job_done",
};

const char *event_type_name(enum event_type type)
{
    assert(type < EVENT_TYPE_COUNT && NAMES[type]);
    return NAMES[type];
}

enum event_type event_type_find(const char *name)
{
    for (enum event_type type = EVENT_UNKNOWN + 1; type < EVENT_TYPE_COUNT; type++)
        if (text_equal(name, NAMES[type]))
            return type;
    return EVENT_UNKNOWN;
}

enum event_type event_type_of(const json_t *event)
{
    return event_type_find(json_get_text(event, "type"));
}
