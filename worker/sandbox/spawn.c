#include "worker/sandbox/spawn.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/spawn.h"
#include "kernelgate/text.h"

char *spawn_find(const char *name)
{
    const char *path = getenv("PATH");
    char *folders = text_format("%s:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", path ? path : "");
    char *found = NULL, *rest = folders;
    for (char *folder; !found && (folder = strsep(&rest, ":"));) {
        found = text_format("%s/%s", folder, name);
        if (folder[0] != '/' || access(found, X_OK) != 0) {
            free(found);
            found = NULL;
        }
    }
    free(folders);
    return found;
}

static const char **borrow_strings(const json_t *array)
{
    const char **strings = memory_new((json_array_size(array) + 1) * sizeof *strings);
    for (size_t i = 0; i < json_array_size(array); i++)
        strings[i] = json_string_value(json_array_get(array, i));
    return strings;
}

pid_t spawn_program(const json_t *argv, const json_t *env, const char *folder, int channel, const int *extra,
                    int extra_count)
{
    const char **arguments = borrow_strings(argv), **variables = borrow_strings(env);
    int fd_count = 3 + extra_count, *fds = memory_new((size_t)fd_count * sizeof *fds);
    for (int i = 0; i < fd_count; i++)
        fds[i] = i < 3 ? channel : extra[i - 3];
    pid_t pid = spawn_start(&(struct spawn){.argv = arguments,
                                            .environment = variables,
                                            .folder = folder,
                                            .fds = fds,
                                            .fd_count = fd_count,
                                            .detached = true});
    free(fds);
    free(arguments);
    free(variables);
    return pid;
}

struct reaper {
    uv_poll_t poll;
    int pidfd;
    pid_t pid;
};

static void free_reaper(uv_handle_t *handle)
{
    free(handle->data);
}

static void on_child_exited(uv_poll_t *poll, int status, int events)
{
    struct reaper *reaper = poll->data;
    waitpid(reaper->pid, NULL, WNOHANG);
    uv_close((uv_handle_t *)poll, free_reaper);
    close(reaper->pidfd);
}

void spawn_reap(uv_loop_t *loop, pid_t pid)
{
    if (waitpid(pid, NULL, WNOHANG) != 0)
        return;
    int pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (pidfd < 0) {
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
        return;
    }
    struct reaper *reaper = memory_new(sizeof *reaper);
    *reaper = (struct reaper){.poll.data = reaper, .pidfd = pidfd, .pid = pid};
    uv_poll_init(loop, &reaper->poll, pidfd);
    uv_poll_start(&reaper->poll, UV_READABLE, on_child_exited);
}

int json_to_descriptor(const json_t *value)
{
    struct buffer text = {0};
    json_append(&text, value);
    int fd = memfd_create("kernelgate", MFD_CLOEXEC);
    if (fd >= 0 && file_write_descriptor(fd, text.data, text.size) != 0)
        descriptor_close(&fd);
    buffer_free(&text);
    return fd;
}

void descriptor_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}
