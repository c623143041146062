#include "worker/link/cause.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/buffer.h"
#include "kernelgate/text.h"

#define FRAME_START "\n  File \""
#define CELL_FILE "<ipython-input-"
#define CELL_FRAME "Cell In["

char *cause_trace(const char *report)
{
    struct buffer trace = {0};
    for (const char *frame = report; (frame = strstr(frame, FRAME_START));) {
        frame += strlen(FRAME_START);
        char *line = strndup(frame, strcspn(frame, "\n"));
        char *place = line ? strstr(line, "\", line ") : NULL;
        /* From run_code on, the stack is the kernel's own. */
        if (!place || (strstr(line, "/kernelgate_kernel/") && strstr(place, " in run_code"))) {
            free(line);
            break;
        }
        if (text_starts_with(line, CELL_FILE)) {
            buffer_printf(&trace, CELL_FRAME "%ld]", strtol(line + strlen(CELL_FILE), NULL, 10));
        } else {
            buffer_append_text(&trace, "File ");
            utf8_append_repaired(&trace, line, place - line);
        }
        utf8_append_repaired(&trace, place + 1, strlen(place + 1));
        buffer_append_text(&trace, "\n");
        free(line);
    }
    return trace.size ? buffer_take(&trace) : text_copy("");
}

char *cause_describe(int signal, int code, const char *trace)
{
    struct buffer words = {0};
    const char *name = signal ? sigabbrev_np(signal) : NULL;
    if (name)
        buffer_printf(&words, "Python was killed by SIG%s (%s)", name, sigdescr_np(signal));
    else if (signal)
        buffer_printf(&words, "Python was killed by signal %d", signal);
    else
        buffer_printf(&words, "Python exited with code %d", code);
    /* The user's own line says more than the library's beneath it. */
    const char *cell = strstr(trace, CELL_FRAME);
    const char *place = cell ? cell : trace;
    if (*place)
        buffer_printf(&words, " at %.*s", (int)strcspn(place, "\n"), place);
    return buffer_take(&words);
}
