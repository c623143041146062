/* The keys that sign a bucket's requests: fixed ones, or a role's, which it renews. Any thread may use it. */
#ifndef WORKER_STORE_S3_KEYRING_H
#define WORKER_STORE_S3_KEYRING_H

#include "kernelgate/settings.h"
#include "worker/store/s3_role.h"

struct s3_keyring;

/* Reaches nothing. NULL with `bad_request` if neither the settings nor the environment name keys or a role.
 */
struct s3_keyring *s3_keyring_new(const struct settings *settings, const char *bucket_region,
                                  struct failure *failure);
/* Accepts NULL. */
void s3_keyring_free(struct s3_keyring *keyring);

/* Gives a copy to free, and blocks to renew the keys first if that is due. It fails only if none are valid.
 */
int s3_keyring_get(struct s3_keyring *keyring, const atomic_bool *stop, struct s3_keys *keys,
                   struct failure *failure);
/* S3 has called these keys expired. Returns whether the next call may give others. */
bool s3_keyring_distrust(struct s3_keyring *keyring, const struct s3_keys *keys);

/* Of kind S3_ROLE_NONE if the keys are fixed. */
const struct s3_role *s3_keyring_role(const struct s3_keyring *keyring);

/* A copy of the setting, or else of the variable; NULL if both are empty. */
char *s3_setting_or_variable(const struct settings *settings, const char *setting, const char *variable);

#endif
