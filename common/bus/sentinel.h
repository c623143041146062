/* Asks the Sentinels where the primary is. It stays with one of them for as long as that one answers. */
#ifndef COMMON_BUS_SENTINEL_H
#define COMMON_BUS_SENTINEL_H

#include <uv.h>

#include "common/bus/address.h"
#include "common/bus/tls_files.h"
#include "kernelgate/settings.h"

struct sentinel;

/* `primary` is NULL, with one Sentinel's `cause` as for a lost connection, if none of them could say. */
typedef void sentinel_callback(void *context, const struct redis_endpoint *primary,
                               const struct failure *cause);

/* NULL if `redis.sentinels` is malformed. Borrows `settings`, `name` and `tls`, which may be NULL. */
struct sentinel *sentinel_new(uv_loop_t *loop, const struct settings *settings, const char *name,
                              const struct tls_files *tls, sentinel_callback *callback, void *context,
                              struct failure *failure);
/* Does nothing while an answer is due. */
void sentinel_ask(struct sentinel *sentinel);
/* Turns to the next Sentinel, in case this one's answer is out of date. */
void sentinel_distrust(struct sentinel *sentinel);
void sentinel_free(struct sentinel *sentinel);

#endif
