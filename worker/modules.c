#include "worker/commands/commands.h"
#include "worker/files/files.h"
#include "worker/worker.h"

const struct worker_module *const worker_modules[MAX_MODULES + 1] = {
    &files_module,
    &commands_module,
    NULL,
};
