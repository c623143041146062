/* The ids that have taken effect in a session, so that none does twice. */
#ifndef KERNELGATE_LEDGER_H
#define KERNELGATE_LEDGER_H

#include <sys/queue.h>

#include "kernelgate/crypto.h"
#include "kernelgate/requests.h"
#include "kernelgate/table.h"

enum {
    LEDGER_SIZE = 10000
};

struct ledger_entry {
    TAILQ_ENTRY(ledger_entry) order;
    char id[ID_SIZE];
    char digest[SHA256_HEX_SIZE];
    bool is_prompt, is_job;
    bool failed; /* It ended with a `status` other than `ok`. */
    int64_t seq;
    char *end; /* Its `done` or `answered`, as text, which is a fifth of the size. NULL while open. */
};

struct ledger {
    struct table by_id;
    TAILQ_HEAD(, ledger_entry) entries;
};

void ledger_init(struct ledger *ledger);
void ledger_free(struct ledger *ledger);
struct ledger_entry *ledger_find(const struct ledger *ledger, const char *id);
/* Forgets the oldest ended entry when full. An open entry is never forgotten, so its pointer stays good. */
struct ledger_entry *ledger_add(struct ledger *ledger, const char *id, const char *digest, bool is_prompt,
                                int64_t seq);
void ledger_end(struct ledger_entry *entry, json_t *event);
/* The `ok` for an id that is sent again, or NULL and a `conflict` if it first stood for something else. */
json_t *ledger_repeat(const struct ledger_entry *entry, const char *digest, bool is_prompt,
                      struct failure *failure);

#endif
