#include "cli/host/program.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kernelgate/file.h"
#include "kernelgate/spawn.h"
#include "kernelgate/text.h"

int program_run(const char *const *argv, struct buffer *output)
{
    int ends[2] = {-1, STDERR_FILENO};
    if (output && pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    pid_t pid =
        spawn_start(&(struct spawn){.argv = argv, .fds = (const int[]){-1, ends[1], ends[1]}, .fd_count = 3});
    int cause = pid < 0 ? errno : 0;
    if (output) {
        close(ends[1]);
        file_read_descriptor(ends[0], output);
        close(ends[0]);
    }
    int status;
    if (cause != 0) {
        errno = cause;
        return -1;
    }
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

char *program_find(const char *name)
{
    if (name[0] == '/')
        return text_copy(name);
    if (strchr(name, '/')) {
        char *here = getcwd(NULL, 0), *path = here ? text_format("%s/%s", here, name) : NULL;
        free(here);
        return path;
    }
    for (const char *at = getenv("PATH"); at && *at != '\0'; at += *at == ':') {
        int length = (int)strcspn(at, ":");
        char *path = text_format("%.*s/%s", length, at, name);
        if (path[0] == '/' && access(path, X_OK) == 0)
            return path;
        free(path);
        at += length;
    }
    return NULL;
}
