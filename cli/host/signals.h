#ifndef CLI_HOST_SIGNALS_H
#define CLI_HOST_SIGNALS_H

#include <signal.h>
#include <stdbool.h>

/* Whether we were started as by nohup. Handling or blocking SIGHUP would undo that. */
static inline bool hangup_is_ignored(void)
{
    struct sigaction action;
    return sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

#endif
