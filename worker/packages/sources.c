/* Where packages come from: the settings, variables and files of the host that an installer is given. */
#include "worker/packages/internal.h"

#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/launcher/own_sandbox.h"

static const char *const inherited_variables[] = {"UV_*INDEX*",      "UV_HTTP_*",        "UV_NATIVE_TLS",
                                                  "UV_SYSTEM_CERTS", "UV_INSECURE_HOST", "UV_EXCLUDE_NEWER",
                                                  "PIP_*INDEX_URL",  "PIP_TRUSTED_HOST", "PIP_*CERT"};

json_t *sources_env(const struct settings *settings, const char *cache)
{
    json_t *env = own_sandbox_network_env();
    json_object_update_new(env, json_pack("{ss ss ss}", "UV_CACHE_DIR", cache, "UV_PYTHON_DOWNLOADS", "never",
                                          "UV_NO_PROGRESS", "1"));
    own_sandbox_inherit(env, inherited_variables, COUNT_OF(inherited_variables));
    /* In the environment, because a command line can be read by others. */
    const char *index = settings_text(settings, "packages.index_url");
    if (index[0] != '\0')
        json_object_set_new(env, "UV_DEFAULT_INDEX", json_string(index));
    return env;
}

static void add_file(json_t *files, const char *folder, const char *name)
{
    char *path = folder ? text_format("%s%s", folder, name) : NULL;
    if (own_sandbox_can_read(path))
        json_array_append_new(files, json_string(path));
    free(path);
}

/* pip's settings files on this host, the weakest first. */
static json_t *sources_pip_files(void)
{
    json_t *files = json_array();
    const char *named = getenv("PIP_CONFIG_FILE"), *config_home = getenv("XDG_CONFIG_HOME");
    if (text_equal(named, "/dev/null")) /* pip's way to say that none is to be read. */
        return files;
    add_file(files, "/etc/xdg", "/pip/pip.conf");
    add_file(files, "/etc", "/pip.conf");
    if (own_sandbox_can_read(named)) {
        add_file(files, named, "");
        return files;
    }
    add_file(files, getenv("HOME"), "/.pip/pip.conf");
    if (config_home)
        add_file(files, config_home, "/pip/pip.conf");
    else
        add_file(files, getenv("HOME"), "/.config/pip/pip.conf");
    return files;
}

json_t *sources_job(const struct settings *settings)
{
    return json_pack("{sO sO sO sb sf so sb}", "allow", settings_list(settings, "packages.allow"), "deny",
                     settings_list(settings, "packages.deny"), "find_links",
                     settings_list(settings, "packages.find_links"), "offline",
                     settings_flag(settings, "packages.offline"), "timeout_s",
                     settings_number(settings, "packages.timeout_s"), "pip_files", sources_pip_files(),
                     "own_index", settings_text(settings, "packages.index_url")[0] != '\0');
}

static void add_each(json_t *paths, const json_t *more)
{
    for (size_t i = 0; i < json_array_size(more); i++)
        add_file(paths, json_string_value(json_array_get(more, i)), "");
}

json_t *sources_read_paths(const struct settings *settings, const json_t *env)
{
    json_t *paths = own_sandbox_network_paths(env);
    add_file(paths, "/etc/uv", "");
    json_t *pip_files = sources_pip_files();
    add_each(paths, pip_files);
    json_decref(pip_files);
    add_each(paths, settings_list(settings, "packages.find_links"));
    const char *index = settings_text(settings, "packages.index_url");
    add_file(paths, text_starts_with(index, "file://") ? index + strlen("file://") : index, "");
    return paths;
}
