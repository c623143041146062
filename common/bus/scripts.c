#include "common/bus/scripts.h"

#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/assets.h"
#include "kernelgate/text.h"

#define SHARED_FOLDER "common/bus/lua/"
#define INCLUDE "-- include "
#define SCRIPT_FOLDER "common/bus/scripts/"

enum {
    MAX_SCRIPTS = 40
};

static struct script {
    const struct asset *asset;
    char name[32];
    char digest[SHA_DIGEST_LENGTH * 2 + 1];
} scripts[MAX_SCRIPTS + 1];

static void append_shared(struct buffer *source, const char *name, size_t name_size)
{
    char *path = text_format(SHARED_FOLDER "%.*s.lua", (int)name_size, name);
    const struct asset *shared = asset_find(path);
    if (!shared)
        abort();
    buffer_append(source, shared->data, shared->size);
    free(path);
}

static char *compose(const struct asset *script)
{
    struct buffer source = {0};
    for (const char *line = script->data; *line;) {
        size_t size = strcspn(line, "\n");
        if (text_starts_with(line, INCLUDE))
            append_shared(&source, line + strlen(INCLUDE), size - strlen(INCLUDE));
        else
            buffer_printf(&source, "%.*s\n", (int)size, line);
        /* The first line declares the script's flags, so it must stay first. */
        if (line == script->data)
            append_shared(&source, "base", strlen("base"));
        line += size + (line[size] == '\n');
    }
    return buffer_take(&source);
}

static const struct script *all_scripts(void)
{
    if (scripts[0].asset)
        return scripts;
    struct script *script = scripts;
    for (const struct asset *asset = assets; asset->name && script < scripts + MAX_SCRIPTS; asset++) {
        if (!text_starts_with(asset->name, SCRIPT_FOLDER))
            continue;
        const char *name = asset->name + strlen(SCRIPT_FOLDER);
        script->asset = asset;
        snprintf(script->name, sizeof script->name, "%.*s", (int)strcspn(name, "."), name);
        char *source = compose(asset);
        unsigned char digest[SHA_DIGEST_LENGTH];
        SHA1((const unsigned char *)source, strlen(source), digest);
        for (size_t i = 0; i < sizeof digest; i++)
            snprintf(script->digest + 2 * i, 3, "%02x", digest[i]);
        free(source);
        script++;
    }
    return scripts;
}

void scripts_load(struct redis_connection *connection, redis_callback *callback, void *context)
{
    for (const struct script *script = all_scripts(); script->asset; script++) {
        struct redis_command *command = REDIS_WORDS("SCRIPT", "LOAD");
        redis_add_owned(command, compose(script->asset));
        redis_send(connection, command, callback, context);
    }
}

const char *script_digest(const char *name)
{
    for (const struct script *script = all_scripts(); script->asset; script++) {
        if (strcmp(script->name, name) == 0)
            return script->digest;
    }
    abort();
}
