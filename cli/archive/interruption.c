#include "cli/archive/interruption.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "cli/host/signals.h"

/* Shared with children, which a signal that is sent to us alone must stop too. */
static volatile sig_atomic_t *was_interrupted;

static void on_signal(int number)
{
    *was_interrupted = 1;
}

void interruption_catch(void)
{
    was_interrupted =
        mmap(NULL, sizeof *was_interrupted, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (was_interrupted == MAP_FAILED)
        abort();
    const struct sigaction action = {.sa_handler = on_signal};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    if (!hangup_is_ignored())
        sigaction(SIGHUP, &action, NULL);
    /* A limit on the size of files is then an error like a full disk. */
    signal(SIGXFSZ, SIG_IGN);
}

int interruption_check(struct failure *failure)
{
    return *was_interrupted ? failure_set(failure, FAILURE_UNAVAILABLE, "Interrupted.") : (int)failure->code;
}
