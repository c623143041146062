/*
 * How client commands find the local `up`. It holds UP_LOCK while it runs, and once it is ready writes
 * {version, url, token, pid, on_demand, redis_socket?} to UP_NOTICE. Each client holds CLIENTS_LOCK shared.
 */
#ifndef CLI_HOST_NOTICE_H
#define CLI_HOST_NOTICE_H

#include "kernelgate/settings.h"

#define UP_LOCK "up.lock"
#define UP_NOTICE "up.json"
#define CLIENTS_LOCK "clients.lock"

void notice_publish(const struct settings *settings, const char *url, bool on_demand,
                    const char *redis_socket);
void notice_withdraw(const struct settings *settings);

/* The notice of an `up` that is running now, or NULL. */
json_t *notice_read(const struct settings *settings);

/* Whether an `up` is starting, running or stopping. */
bool notice_is_held(const struct settings *settings);

/* Takes UP_LOCK for the life of the process. */
int notice_claim(const struct settings *settings, struct failure *failure);

#endif
