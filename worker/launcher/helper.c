#include "worker/launcher/helper.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/text.h"
#include "worker/sandbox/spawn.h"

enum {
    OUTPUT_MAX_BYTES = 2000
};

bool helper_start(struct helper *helper, uv_loop_t *loop, const struct report_events *events, void *context,
                  const json_t *argv, const json_t *env, const char *folder, const struct confinement *mounts)
{
    int far_end;
    helper->reports = reports_open(loop, events, context, &far_end);
    if (!helper->reports)
        return false;
    helper->pid = spawn_program(argv, env, folder, far_end, mounts ? mounts->mount_fds : NULL,
                                mounts ? mounts->mount_count : 0);
    if (helper->pid < 0)
        buffer_printf(&helper->output, "%s: %s", json_string_value(json_array_get(argv, 0)), strerror(errno));
    close(far_end);
    return true;
}

void helper_note(struct helper *helper, const char *text)
{
    /* On a host with no syslog, pasta adds this line to each of its own, and it would hide the real reason.
     */
    if (text_starts_with(text, "Failed to send"))
        return;
    buffer_append_text(&helper->output, text);
    if (helper->output.size > OUTPUT_MAX_BYTES)
        buffer_consume(&helper->output, helper->output.size - OUTPUT_MAX_BYTES);
}

char *helper_finish(struct helper *helper, uv_loop_t *loop)
{
    if (helper->pid > 0)
        spawn_reap(loop, helper->pid);
    struct buffer *output = &helper->output, line = {0};
    while (output->size > 0 && output->data[output->size - 1] == '\n')
        buffer_truncate(output, output->size - 1);
    const char *all = output->size > 0 ? output->data : "it gave no reason", *last = strrchr(all, '\n');
    last = last ? last + 1 : all;
    utf8_append_repaired(&line, last, strlen(last));
    buffer_free(output);
    *helper = (struct helper){0};
    return buffer_take(&line);
}
