#include "common/bus/scripts.h"

#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernelgate/assets.h"
#include "kernelgate/text.h"

#define SHARED_FOLDER "common/bus/lua/"
#define INCLUDE "-- include "
#define SAME_AS "-- same as "
#define SCRIPT_FOLDER "common/bus/scripts/"

enum {
    MAX_SCRIPTS = 64
};

static struct script {
    const struct asset *asset;
    char name[32];
    char digest[SHA_DIGEST_LENGTH * 2 + 1];
} scripts[MAX_SCRIPTS + 1];

static const char *find_source(const char *folder, const char *name, size_t name_size)
{
    char *path = text_format("%s%.*s.lua", folder, (int)name_size, name);
    const struct asset *asset = asset_find(path);
    if (!asset)
        abort();
    free(path);
    return asset->data;
}

static const char *after_line(const char *text)
{
    size_t size = strcspn(text, "\n");
    return text + size + (text[size] == '\n');
}

/* "-- include NAME" stands for a shared file, and "-- same as NAME" for another script without its flags. */
static void expand(struct buffer *source, const char *text)
{
    for (const char *line = text; *line; line = after_line(line)) {
        size_t size = strcspn(line, "\n");
        if (text_starts_with(line, INCLUDE))
            expand(source, find_source(SHARED_FOLDER, line + strlen(INCLUDE), size - strlen(INCLUDE)));
        else if (text_starts_with(line, SAME_AS))
            expand(source,
                   after_line(find_source(SCRIPT_FOLDER, line + strlen(SAME_AS), size - strlen(SAME_AS))));
        else
            buffer_printf(source, "%.*s\n", (int)size, line);
    }
}

static char *compose(const struct asset *script)
{
    struct buffer source = {0};
    /* The first line declares the script's flags, so it must stay first. */
    const char *body = after_line(script->data);
    buffer_append(&source, script->data, (size_t)(body - script->data));
    expand(&source, INCLUDE "base");
    expand(&source, body);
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

static const struct script *find_script(const char *name)
{
    for (const struct script *script = all_scripts(); script->asset; script++) {
        if (strcmp(script->name, name) == 0)
            return script;
    }
    abort();
}

const char *script_digest(const char *name)
{
    return find_script(name)->digest;
}

char *script_source(const char *name)
{
    return compose(find_script(name)->asset);
}
