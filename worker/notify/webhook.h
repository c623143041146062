/* One POST to notify.url by libcurl, signed as Standard Webhooks asks. No failure names the URL or a key. */
#ifndef WORKER_NOTIFY_WEBHOOK_H
#define WORKER_NOTIFY_WEBHOOK_H

#include <stdatomic.h>

#include "kernelgate/buffer.h"
#include "worker/notify/message.h"

enum {
    WEBHOOK_MAX_KEYS = 2
};

struct webhook {
    const char *url; /* Borrowed from the settings. */
    struct buffer keys[WEBHOOK_MAX_KEYS];
    size_t key_count;
};

struct webhook_reply {
    struct failure failure; /* Without a code if it was delivered. */
    long status;            /* 0 if none came. */
    int64_t retry_after_ms; /* 0 if it asked for no wait. */
};

int webhook_init(struct webhook *webhook, const struct settings *settings, struct failure *failure);
void webhook_free(struct webhook *webhook);

/* It blocks, for 15 s at most, or until about a second after `stop` is set. `stop` may be NULL. */
struct webhook_reply webhook_post(const struct webhook *webhook, const struct message *message,
                                  const atomic_bool *stop);

#endif
