/* Links to sealed copies of a kernel's standby. Such a link has a control socket, and nothing else of its
 * own. */
#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "worker/kernel/native/standby_orders.h"
#include "worker/link/internal.h"

struct link *link_copy_standby(struct link *kernel, json_t *fields, const struct link_callbacks *callbacks,
                               void *context, struct failure *failure)
{
    return link_copy_point(kernel, kernel->timeline.standby, fields, callbacks, context, failure);
}

struct link *link_copy_point(struct link *kernel, const struct link_point *point, json_t *fields,
                             const struct link_callbacks *callbacks, void *context, struct failure *failure)
{
    assert(!kernel->closed && !kernel->original && !kernel->has_copy);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        failure_set(failure, FAILURE_UNAVAILABLE, "The worker cannot make a socket: %s.", strerror(errno));
        return NULL;
    }
    bool ordered = point && control_send_byte(point->socket, STANDBY_MAKE_SEALED_COPY, ends[1]);
    close(ends[1]);
    if (!ordered) {
        close(ends[0]);
        failure_set(failure, FAILURE_CONFLICT,
                    "The kernel has no standby, as when its host is short of memory.");
        return NULL;
    }
    if (kernel->has_saver)
        process_forget_copy(kernel->process);
    kernel->has_saver = false;
    process_expect_copy(kernel->process);
    kernel->has_copy = true;
    struct link *copy = link_new(kernel->exit_timer.loop, callbacks, context);
    copy->original = kernel;
    copy->start = json_copy(fields);
    json_object_set_new(copy->start, "type", json_string("start"));
    messages_connect(copy, ends[0]);
    return copy;
}

bool copy_handle_name(struct link *copy, json_t *message)
{
    if (!copy->start || !process_set_copy(copy->original->process, (int)json_get_integer(message, "pid", 0)))
        return false;
    control_send(&copy->control, copy->start, -1);
    copy->start = NULL;
    copy->callbacks.ready(copy->context);
    return true;
}

bool copy_handle_saver(struct link *kernel, json_t *message)
{
    if (STAILQ_EMPTY(&kernel->queries) && !kernel->rebuilding)
        return false;
    if (!kernel->has_copy)
        kernel->has_saver = process_set_copy(kernel->process, (int)json_get_integer(message, "pid", 0));
    return true;
}

void copy_end_saver(struct link *kernel)
{
    if (kernel->has_saver)
        process_end_copy(kernel->process);
    kernel->has_saver = false;
}

bool copy_handle_pickling(struct link *copy, json_t *message)
{
    copy->callbacks.pickling(copy->context, json_get_text(message, "name"));
    return true;
}

bool copy_handle_reply(struct link *copy, json_t *message)
{
    copy->has_replied = true;
    return messages_handle_reply(copy, message);
}

static void report_end(struct deferred *ending)
{
    struct link *copy = CONTAINER_OF(ending, struct link, ending);
    if (!copy->has_replied)
        copy->callbacks.died(copy->context, &(struct link_death){.cause = "The copy ended.", .trace = ""});
}

void copy_end(struct link *copy)
{
    process_end_copy(copy->original->process);
    deferred_start(copy->exit_timer.loop, &copy->ending, report_end);
}

void copy_close(struct link *copy)
{
    process_end_copy(copy->original->process);
    deferred_cancel(&copy->ending);
    copy->original->has_copy = false;
    json_decref(copy->start);
}

struct link_usage link_copy_usage(const struct link *copy)
{
    struct process_usage usage = process_copy_usage(copy->original->process);
    return (struct link_usage){usage.cpu_ms, (double)usage.memory_bytes / 1e6};
}

bool link_copy_is_runnable(const struct link *copy)
{
    return process_copy_is_runnable(copy->original->process);
}
