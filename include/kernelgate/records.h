/*
 * Small lasting JSON records, and signals between processes. Calls follow bus.h, and bus_cancel ends one.
 * Values are borrowed. A record reads as {key, version, value, expires_at?}; its version starts at 1.
 */
#ifndef KERNELGATE_RECORDS_H
#define KERNELGATE_RECORDS_H

#include <stdint.h>

#include "kernelgate/bus.h"

enum {
    RECORD_MAX_BYTES = 16000000,
    RECORDS_MAX_PAGE = 1000
};
enum {
    RECORD_ANY_VERSION = -1,
    RECORD_ABSENT = 0
};

struct record_id {
    const char *kind;  /* A word of ours, such as "token". */
    const char *owner; /* Any text, usually a user; "" for none. */
    const char *key;   /* Any text. */
};

struct record_write {
    int64_t
        if_version; /* RECORD_ANY_VERSION, RECORD_ABSENT or the version last read; otherwise `conflict`. */
    int64_t ttl_ms; /* 0 keeps it for good. */
    int64_t max_records; /* `too_large` if the owner would have more of this kind; 0 for no limit. */
    json_t *summary;     /* If set, listings give this as the value, so that large records list cheaply. */
    const char *payer;   /* The user whose quota.redis_mb it counts towards, if not its owner. */
    bool urgent; /* Written even when Redis is out of memory: only for what is small and leads to freeing
                    room. */
};

/* The record, or `not_found`. */
struct bus_call *records_get(struct bus *bus, struct record_id id, bus_callback *callback, void *context);
/* {version}, or `rate_limited` past the quota. A NULL `write` replaces whatever is there, for good. */
struct bus_call *records_put(struct bus *bus, struct record_id id, const json_t *value,
                             const struct record_write *write, bus_callback *callback, void *context);
/* The record as it was, or `not_found`. */
struct bus_call *records_delete(struct bus *bus, struct record_id id, bus_callback *callback, void *context);
/* Adds to a record whose value is an integer, from 0, and gives {value}. `ttl_ms` counts from its creation.
 */
struct bus_call *records_count(struct bus *bus, struct record_id id, int64_t amount, int64_t ttl_ms,
                               bus_callback *callback, void *context);
/* {records: [...], next?}, in the byte order of keys, after the key `after` (NULL: from the first). A page
 * also ends at about 4 MB; pass `next` as `after` to go on. */
struct bus_call *records_list(struct bus *bus, const char *kind, const char *owner, const char *after,
                              int limit, bus_callback *callback, void *context);

/* Reaches every process that listens to `topic` just now, this one included. Borrows `message`, an object. */
void signal_send(struct bus *bus, const char *topic, const json_t *message);
/* Listens until the bus closes. `message` is NULL after each (re)connection, when signals may have been
 * missed. */
void signal_listen(struct bus *bus, const char *topic, void (*on_signal)(void *context, json_t *message),
                   void *context);

#endif
