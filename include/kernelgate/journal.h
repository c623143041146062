/* Append-only lists, bounded in length and age: the audit, and each user's history. */
#ifndef KERNELGATE_JOURNAL_H
#define KERNELGATE_JOURNAL_H

#include "kernelgate/bus.h"

enum {
    JOURNAL_MAX_ENTRY_BYTES = 64000,
    JOURNAL_MAX_PAGE = 1000
};

/*
 * Both take `entry`, an object, and add its `time`. Entries are written in batches a moment later, and held
 * up to a bound while Redis is away. The caller cuts long text: a larger entry than the limit is dropped with
 * a warning.
 */

/* Also writes a log line. By custom: {action, user, token_id, session?, execution?, outcome?, ...}. */
void journal_audit(struct bus *bus, json_t *entry);
/* By custom: {kind: "execution" or "prompt", session, execution?, code?, output?, question?, answer?}. */
void journal_history(struct bus *bus, const char *user, json_t *entry);

struct journal_page {
    const char *after; /* The `next` of the page before, or NULL for the first. */
    int limit;
    bool newest_first;
};

/* {records: [...], next?}; each entry gains an `id`. A malformed `after` is `bad_request`. */
struct bus_call *journal_read_audit(struct bus *bus, struct journal_page page, bus_callback *callback,
                                    void *context);
struct bus_call *journal_read_history(struct bus *bus, const char *user, struct journal_page page,
                                      bus_callback *callback, void *context);

#endif
