/*
 * The two servers. Each runs until SIGTERM or SIGINT and returns an exit status. One that cannot start logs
 * one line that says what to do, and returns EX_CONFIG where starting again would not help.
 */
#ifndef KERNELGATE_SERVICES_H
#define KERNELGATE_SERVICES_H

#include "kernelgate/settings.h"

int gateway_run(const struct settings *settings);

/*
 * By now the process is an ordinary user, `python.path` names a Python that has IPython, `store.url` is set,
 * and `state.dir`/worker is a folder that belongs to this worker alone.
 */
int worker_run(const struct settings *settings);

#endif
