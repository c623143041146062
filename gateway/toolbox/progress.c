#include "gateway/toolbox/progress.h"

#include "gateway/toolbox/screen.h"
#include "kernelgate/text.h"

enum {
    SIGN_OF_LIFE_MS = 10000,
    MAX_EVENT_BYTES = 200000,
    MAX_MESSAGE_BYTES = 500,
};

static void pass_on(struct progress *progress, struct tool_call *call)
{
    struct buffer *news = &progress->news, shown = {0};
    json_t *event = news->size ? json_load_stored(news->data, news->size) : NULL;
    json_t *text = json_object_get(event, "text");
    screen_render(&shown, json_string_value(text), json_string_length(text));
    while (shown.size && shown.data[shown.size - 1] == '\n')
        buffer_truncate(&shown, shown.size - 1);
    if (shown.size > MAX_MESSAGE_BYTES)
        buffer_consume(&shown, screen_character_start(shown.data, shown.size - MAX_MESSAGE_BYTES));
    call->host->progress(call, shown.size ? shown.data : NULL);
    progress->sent_at_ms = uv_now(call->user->gateway->loop);
    buffer_free(&shown);
    buffer_free(news);
    json_decref(event);
}

void progress_note(struct progress *progress, struct tool_call *call, const struct run_event *event)
{
    bool is_text = event->type == EVENT_STREAM || event->type == EVENT_JOB_OUTPUT;
    if (event->seq <= progress->seen_seq || !is_text || event->size > MAX_EVENT_BYTES)
        return;
    bool first = progress->seen_seq == 0;
    progress->seen_seq = event->seq;
    buffer_truncate(&progress->news, 0);
    buffer_append(&progress->news, event->data, event->size);
    if (first)
        pass_on(progress, call);
}

void progress_tick(struct progress *progress, struct tool_call *call)
{
    if (progress->news.size || uv_now(call->user->gateway->loop) - progress->sent_at_ms >= SIGN_OF_LIFE_MS)
        pass_on(progress, call);
}

void progress_free(struct progress *progress)
{
    buffer_free(&progress->news);
}
