/* Shows a program to the person who must approve it. Its gateway queues it after a yes. */
#ifndef WORKER_INTAKE_APPROVAL_H
#define WORKER_INTAKE_APPROVAL_H

#include "worker/module.h"

extern const struct worker_module program_approval_module;

#endif
