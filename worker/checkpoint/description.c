#include "worker/checkpoint/description.h"

#include <stdio.h>
#include <string.h>

#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    SKIPPED_MAX = 1000,
    TEXT_MAX_BYTES = 300,
};

static json_t *bounded_text(const json_t *object, const char *key)
{
    const char *text = json_get_text(object, key);
    if (!text)
        text = "";
    return json_from_bytes(text, utf8_whole_length(text, strnlen(text, TEXT_MAX_BYTES)));
}

static void append_skipped(json_t *out, const json_t *holder)
{
    const json_t *skipped = json_object_get(holder, "skipped");
    for (size_t i = 0; i < json_array_size(skipped) && i < SKIPPED_MAX; i++) {
        const json_t *item = json_array_get(skipped, i);
        json_array_append_new(out, json_pack("{so so}", "name", bounded_text(item, "name"), "reason",
                                             bounded_text(item, "reason")));
    }
}

json_t *description_skipped(const json_t *description, const json_t *reply)
{
    json_t *skipped = json_array();
    append_skipped(skipped, description);
    append_skipped(skipped, reply);
    return skipped;
}

json_t *description_new(const struct step *save, const json_t *reply)
{
    json_t *parts = save->home ? json_pack("[s]", "files") : json_array();
    json_t *description = json_pack(
        "{ss si sI sI sI so so}", "id", save->id, "format", CHECKPOINT_FORMAT, "created_at",
        (json_int_t)clock_unix_ms(), "expires_at", (json_int_t)checkpoint_id_expiry_ms(save->id), "bytes",
        (json_int_t)save->bytes, "skipped", description_skipped(NULL, reply), "parts", parts);
    if (save->packages)
        json_array_append_new(parts, json_string("packages"));
    if (reply) {
        json_array_append_new(parts, json_string("variables"));
        json_object_set_new(description, "python", bounded_text(reply, "python"));
    }
    return description;
}

int description_read_id(const json_t *description, char id[CHECKPOINT_ID_SIZE], struct failure *failure)
{
    int64_t format = json_get_integer(description, "format", 0);
    const char *text = json_get_text(description, "id");
    if (format != CHECKPOINT_FORMAT)
        return failure_set(failure, FAILURE_CONFLICT,
                           "The checkpoint has format %lld, and this version of kernelgate reads format %d.",
                           (long long)format, CHECKPOINT_FORMAT);
    if (checkpoint_id_expiry_ms(text) == 0)
        return failure_set(failure, FAILURE_CONFLICT, "The session's record does not name a checkpoint.");
    snprintf(id, CHECKPOINT_ID_SIZE, "%s", text);
    return 0;
}

bool description_has_part(const json_t *description, const char *name)
{
    return json_array_has_text(json_object_get(description, "parts"), name);
}
