#include "cli/notebook/browser.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/api.h"
#include "cli/host/notice.h"
#include "cli/notebook/doorstep.h"
#include "kernelgate/json.h"
#include "kernelgate/log.h"
#include "kernelgate/spawn.h"
#include "kernelgate/text.h"

enum {
    POLL_MS = 20
};

/* `command` is one entry of BROWSER. The link is the shell's argument, and never part of its script. */
static bool run_browser(const char *command, int length, const char *link)
{
    const char *place = memmem(command, length, "%s", 2), *end = command + length;
    char *script = NULL;
    if (place) {
        int quoted = place > command && strchr("'\"", place[-1]) && place[2] == place[-1];
        const char *rest = place + 2 + quoted;
        script =
            text_format("%.*s\"$1\"%.*s", (int)(place - quoted - command), command, (int)(end - rest), rest);
    } else {
        script = text_format("%.*s \"$1\"", length, command);
    }
    /* Detached, or the Ctrl-C that stops the server would close the browser too. */
    pid_t pid =
        spawn_start(&(struct spawn){.argv = (const char *const[]){"/bin/sh", "-c", script, "sh", link, NULL},
                                    .fds = (const int[]){-1, -1, -1},
                                    .fd_count = 3,
                                    .detached = true});
    free(script);
    int status;
    return pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0;
}

static bool open_link(const char *link)
{
    const char *commands = getenv("BROWSER");
    /* With no display, xdg-open starts a text browser, which cannot run the page. */
    if (!commands || !*commands)
        commands = getenv("DISPLAY") || getenv("WAYLAND_DISPLAY") ? "xdg-open" : "";
    for (const char *at = commands; *at != '\0'; at += *at == ':') {
        int length = (int)strcspn(at, ":");
        if (length > 0 && run_browser(at, length, link))
            return true;
        at += length;
    }
    return false;
}

static bool open_privately(const char *link)
{
    pid_t doorstep;
    char *address = doorstep_open(link, &doorstep);
    bool is_open = address && open_link(address);
    if (address && !is_open)
        kill(doorstep, SIGKILL);
    free(address);
    return is_open;
}

/* NULL if the server ended first. */
static json_t *await_notice(const struct settings *settings, pid_t server)
{
    struct pollfd ended = {.fd = pidfd_open(server, 0), .events = POLLIN};
    do {
        json_t *notice = notice_read(settings);
        if (json_get_integer(notice, "pid", 0) == server)
            return notice;
        json_decref(notice);
    } while (ended.fd >= 0 && poll(&ended, 1, POLL_MS) <= 0);
    return NULL;
}

static void pay_visit(const struct settings *settings, const struct visit *visit)
{
    json_t *notice = await_notice(settings, visit->server);
    if (!notice)
        return;
    char *link =
        api_notebook_link(json_get_text(notice, "url"), json_get_text(notice, "token"), visit->notebook);
    if (!open_privately(link))
        log_warning("No browser could be opened: open the link yourself, or name one in BROWSER.");
    free(link);
    json_decref(notice);
}

void browser_open_when_ready(const struct settings *settings, const struct visit *visit)
{
    fflush(NULL);
    /* Forked twice, since `up` waits for all of its descendants as it stops, and a browser stays open. */
    pid_t go_between = fork();
    if (go_between == 0) {
        if (fork() == 0)
            pay_visit(settings, visit);
        _exit(0);
    }
    if (go_between > 0)
        TEMP_FAILURE_RETRY(waitpid(go_between, NULL, 0));
}
