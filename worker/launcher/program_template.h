/* A template that forks programs, each into a sandbox of its own. worker/programs/ keeps and feeds these. */
#ifndef WORKER_LAUNCHER_PROGRAM_TEMPLATE_H
#define WORKER_LAUNCHER_PROGRAM_TEMPLATE_H

#include "worker/launcher/helper.h"
#include "worker/launcher/launcher.h"

/* What a program's own file is called, in its home folder. No module that a caller sends is likely to be. */
#define PROGRAM_SCRIPT "__program__.py"
#define PROGRAM_SHELL_SCRIPT "__program__.sh"

struct program_template {
    struct helper helper;
    char *folder; /* Where its runs' folders are on the host; NULL if they are file systems of their own. */
    char *home, *tmp; /* As its programs name them. */
};

/* `preload` names modules, and is borrowed. After a failure there is nothing to free. */
int program_template_start(struct program_template *template, struct launcher *launcher,
                           const char *environment, const json_t *preload, const struct report_events *events,
                           void *context, struct failure *failure);
/* Once its helper has finished, and its folder has been removed. */
void program_template_free(struct program_template *template);

/* How many CPUs the worker may use. */
int launcher_cpu_count(const struct launcher *launcher);

#endif
