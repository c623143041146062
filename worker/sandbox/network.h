/*
 * Outbound IPv4 for a bubblewrap sandbox. pasta carries its packets through ordinary sockets of the worker's
 * user, and firewall rules inside, which users' code has no capability to change, keep it from private
 * addresses.
 */
#ifndef WORKER_SANDBOX_NETWORK_H
#define WORKER_SANDBOX_NETWORK_H

#include <sys/types.h>

#include "kernelgate/failure.h"
#include "kernelgate/settings.h"

/* pasta passes DNS queries for this address to the host's resolver. */
#define NETWORK_RESOLVER "169.254.77.3"

/* Checks sandbox.network_allow, and that the host has what a network takes. */
int network_check(const struct settings *settings, struct failure *failure);

/* Writes the rules to `rules_path`, and gives the command that connects process `holder`. NULL on failure. */
json_t *network_command(const struct settings *settings, const char *keeper, pid_t holder,
                        const char *rules_path, struct failure *failure);

#endif
