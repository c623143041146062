#include "worker/checkpoint/description.h"

#include <string.h>

#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

#define UNSETTLED_REASON                                                                                     \
    "this file kept changing while it was saved, so its copy may mix older and newer bytes"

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

/* What the kernel left out, and the files that did not hold still. */
static json_t *skipped_by_save(const struct step *save, const json_t *variables)
{
    json_t *skipped = description_skipped(NULL, variables);
    /* A description whose variables are kept also names files, but those have been saved anew. */
    for (size_t i = json_array_size(skipped); i-- > 0;) {
        if (text_equal(json_get_text(json_array_get(skipped, i), "reason"), UNSETTLED_REASON))
            json_array_remove(skipped, i);
    }
    for (size_t i = 0; i < json_array_size(save->unsettled); i++)
        json_array_append_new(skipped, json_pack("{sO ss}", "name", json_array_get(save->unsettled, i),
                                                 "reason", UNSETTLED_REASON));
    return skipped;
}

json_t *description_new(const struct step *save, const json_t *variables)
{
    json_t *parts = save->home ? json_pack("[s]", "files") : json_array();
    json_t *description =
        json_pack("{ss si sI sI sI sI so so}", "id", id_to_text(&save->pool.id).text, "format",
                  save->pool.id.format, "created_at", (json_int_t)clock_unix_ms(), "expires_at",
                  (json_int_t)save->expires_at_ms, "bytes", (json_int_t)save->bytes, "written",
                  (json_int_t)save->written, "skipped", skipped_by_save(save, variables), "parts", parts);
    if (save->packages)
        json_array_append_new(parts, json_string("packages"));
    if (variables) {
        json_array_append_new(parts, json_string("variables"));
        json_object_set_new(description, "python", bounded_text(variables, "python"));
    }
    return description;
}

int description_read_id(const json_t *description, struct checkpoint_id *id, struct failure *failure)
{
    int64_t format = json_get_integer(description, "format", 0);
    if (format < 1 || format > NEWEST_FORMAT)
        return failure_set(
            failure, FAILURE_CONFLICT,
            "The checkpoint has format %lld, and this version of kernelgate reads up to format %d.",
            (long long)format, NEWEST_FORMAT);
    if (!id_from_text(id, (int)format, json_get_text(description, "id")))
        return failure_set(failure, FAILURE_CONFLICT, "The session's record does not name a checkpoint.");
    return 0;
}

bool description_has_part(const json_t *description, const char *name)
{
    return json_array_has_text(json_object_get(description, "parts"), name);
}
