/* The types of the events in a session's log. docs/protocol.md gives their fields. */
#ifndef KERNELGATE_EVENTS_H
#define KERNELGATE_EVENTS_H

#include <jansson.h>

enum event_type {
    EVENT_UNKNOWN, /* Such as one from a newer worker. Pass it on or skip it. */
    EVENT_QUEUED,
    EVENT_STARTED,
    EVENT_STREAM,
    EVENT_DISPLAY,
    EVENT_RESULT,
    EVENT_CLEAR,
    EVENT_ERROR,
    EVENT_COMM,
    EVENT_TRUNCATED,
    EVENT_ASK_USER,
    EVENT_ANSWERED,
    EVENT_DONE,
    EVENT_STATUS,
    EVENT_REWOUND,
    EVENT_POINTS,
    EVENT_JOB_STARTED,
    EVENT_JOB_OUTPUT,
    EVENT_JOB_TRUNCATED,
    EVENT_JOB_DONE,
    EVENT_GAP, /* Never stored: it stands for events that are no longer kept. */
    EVENT_TYPE_COUNT
};

/* In the `ask_user` that asks to approve an `exec`: the title of the detail that has the job's id. */
#define JOB_DETAIL_TITLE "Its job"
#define JOB_LOST_REASON "Its worker died, so it may have run in part."

/* Its name on the wire. EVENT_UNKNOWN has none. */
const char *event_type_name(enum event_type type);
/* `name` may be NULL. */
enum event_type event_type_find(const char *name);
/* From the member `type`. `event` may be NULL. */
enum event_type event_type_of(const json_t *event);

#endif
