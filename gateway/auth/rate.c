/* Each user's request rate on this gateway: a bucket that refills steadily. */
#include <stdlib.h>

#include "gateway/auth/internal.h"
#include "kernelgate/memory.h"

struct rate_bucket {
    double requests_left;
    uint64_t filled_at_ms;
};

int auth_spend(struct gateway *gateway, const struct caller *caller, struct failure *failure)
{
    if (caller->user[0] == '\0')
        return 0;
    double rate = settings_number(gateway->settings, "auth.requests_per_s");
    double burst = (double)settings_integer(gateway->settings, "auth.request_burst");
    uint64_t now = uv_now(gateway->loop);

    struct rate_bucket *bucket = table_get(&gateway->auth->buckets, caller->user);
    if (!bucket) {
        bucket = memory_new(sizeof *bucket);
        *bucket = (struct rate_bucket){burst, now};
        table_put(&gateway->auth->buckets, caller->user, bucket);
    }
    double left = bucket->requests_left + (double)(now - bucket->filled_at_ms) * rate / 1000;
    *bucket = (struct rate_bucket){left < burst ? left : burst, now};
    if (bucket->requests_left < 1) {
        failure_set(failure, FAILURE_RATE_LIMITED, "This user is sending more than %g requests a second.",
                    rate);
        return failure_hint(failure, "Wait, then send it again. The operator can raise auth.requests_per_s.");
    }
    bucket->requests_left--;
    return 0;
}

static void free_bucket(void *bucket, void *context)
{
    free(bucket);
}

void rate_buckets_free(struct auth *auth)
{
    table_each(&auth->buckets, free_bucket, NULL);
    table_free(&auth->buckets);
}
