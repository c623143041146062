/* Passes a running cell's latest output to the host: the first at once, and then at most once a tick. */
#ifndef GATEWAY_TOOLBOX_PROGRESS_H
#define GATEWAY_TOOLBOX_PROGRESS_H

#include "gateway/run/run.h"
#include "gateway/toolbox/tool.h"

struct progress {
    int64_t seen_seq;   /* Events come again after each prompt. */
    struct buffer news; /* The latest `stream` event that has not been passed on. */
    uint64_t sent_at_ms;
};

void progress_note(struct progress *progress, struct tool_call *call, const struct run_event *event);
/* Also gives a sign of life after a long silence. */
void progress_tick(struct progress *progress, struct tool_call *call);
void progress_free(struct progress *progress);

#endif
