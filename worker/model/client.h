/*
 * A process of worker/kernel/model, which alone talks to the model's endpoint and alone is given its key. It
 * is started on demand, as a package index is. Messages are JSON objects, one on each line.
 */
#ifndef WORKER_MODEL_CLIENT_H
#define WORKER_MODEL_CLIENT_H

#include "worker/launcher/own_sandbox.h"
#include "worker/model/model.h"

struct model_client;

/* Either may close the client. */
struct model_client_events {
    void (*on_message)(void *context, json_t *message);
    /* It has died, or broken the protocol. Close it. */
    void (*on_failure)(void *context, const struct failure *failure);
};

/* Adds the endpoint's settings to the task's `job`. NULL on failure. */
struct model_client *model_client_start(const struct model_parts *parts, const struct online_task *task,
                                        const struct model_client_events *events, void *context,
                                        struct failure *failure);
void model_client_send(struct model_client *client, const json_t *message);
/* Kills the process. There is no callback after this. */
void model_client_close(struct model_client *client);

#endif
