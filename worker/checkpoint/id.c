#include "worker/checkpoint/id.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/crypto.h"
#include "kernelgate/text.h"

#define HEX_DIGITS "0123456789abcdef"

enum {
    TIME_DIGITS = 11,
    RANDOM_DIGITS = 20,
};

const char *id_prefix(int format)
{
    assert(format >= 1 && format <= NEWEST_FORMAT);
    return format == 1 ? "checkpoint-" : "pieces-";
}

struct checkpoint_id id_new(int format, int64_t expires_at_ms)
{
    struct checkpoint_id id = {format};
    int length = snprintf(id.group, sizeof id.group, "%s%0*lld-", id_prefix(format), TIME_DIGITS,
                          (long long)(expires_at_ms + 999) / 1000);
    crypto_random_hex(id.group + length, RANDOM_DIGITS + 1);
    return format == 1 ? id : id_next(&id);
}

struct checkpoint_id id_next(const struct checkpoint_id *previous)
{
    char random[9];
    crypto_random_hex(random, sizeof random);
    struct checkpoint_id id = *previous;
    id.save = ((uint64_t)save_generation(previous->save) + 1) << 32 | strtoull(random, NULL, 16);
    return id;
}

bool id_shares_pool(const struct checkpoint_id *left, const struct checkpoint_id *right)
{
    return left->format == 2 && right->format == 2 && text_equal(left->group, right->group);
}

uint32_t save_generation(uint64_t save)
{
    return (uint32_t)(save >> 32);
}

struct name id_to_text(const struct checkpoint_id *id)
{
    struct name name;
    if (id->format == 1)
        snprintf(name.text, sizeof name.text, "%s", id->group);
    else
        snprintf(name.text, sizeof name.text, "%s-%016" PRIx64, id->group, id->save);
    return name;
}

bool id_from_text(struct checkpoint_id *id, int format, const char *text)
{
    size_t length = strlen(id_prefix(format)) + TIME_DIGITS + 1 + RANDOM_DIGITS;
    if (!text || strlen(text) != length + (format == 1 ? 0 : 1 + SAVE_DIGITS))
        return false;
    struct checkpoint_id found = {format, .save = format == 1 ? 0 : object_save(text + length + 1)};
    memcpy(found.group, text, length);
    if (group_expiry_ms(format, found.group) == 0 ||
        (format != 1 && (text[length] != '-' || found.save == 0)))
        return false;
    *id = found;
    return true;
}

int64_t group_expiry_ms(int format, const char *group)
{
    if (!text_starts_with(group, id_prefix(format)))
        return 0;
    const char *time = group + strlen(id_prefix(format));
    if (strspn(time, "0123456789") != TIME_DIGITS || time[TIME_DIGITS] != '-')
        return 0;
    const char *random = time + TIME_DIGITS + 1;
    if (strspn(random, HEX_DIGITS) != RANDOM_DIGITS || random[RANDOM_DIGITS])
        return 0;
    return strtoll(time, NULL, 10) * 1000;
}

struct name index_name(uint64_t save)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "-index", save);
    return name;
}

struct name pack_name(enum part_kind part, struct pack_id pack)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "-%s-%" PRIu64, pack.save, PART_NAMES[part],
             pack.number);
    return name;
}

uint64_t object_save(const char *name)
{
    return strspn(name, HEX_DIGITS) == SAVE_DIGITS ? strtoull(name, NULL, 16) : 0;
}
