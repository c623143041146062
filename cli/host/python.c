#include "cli/host/python.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/host/program.h"
#include "cli/host/state.h"
#include "kernelgate/assets.h"
#include "kernelgate/file.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* Not whichever is first on PATH: that may live under a home that the services cannot read. */
static const char SYSTEM_PYTHON[] = "/usr/bin/python3";
/* The kernel extends IPython's shell, which a new major version may change. */
static const char *const OWN_REQUIREMENTS[] = {"ipython<10", "cloudpickle", "pip", "uv"};

enum {
    TOO_OLD = 3,
    LACKS_PACKAGE = 4
};
/* IPython has brought stack_data with it since version 8. */
static const char CHECK[] =
    "import importlib.util, sys\n"
    "found = all(map(importlib.util.find_spec, ['IPython', 'stack_data', 'cloudpickle']))\n"
    "sys.exit(3 if sys.version_info < (3, 10) else 0 if found else 4)";

json_t *python_requirements(const json_t *packages)
{
    json_t *requirements = json_array();
    for (size_t i = 0; i < COUNT_OF(OWN_REQUIREMENTS); i++)
        json_array_append_new(requirements, json_string(OWN_REQUIREMENTS[i]));
    json_array_extend(requirements, (json_t *)packages);
    return requirements;
}

static const char *base_of(const struct python_recipe *recipe)
{
    return recipe->base ? recipe->base : SYSTEM_PYTHON;
}

/* The interpreter's name is in it, so that an upgrade of the system's Python builds the environment again. */
static char *wanted_requirements(const struct python_recipe *recipe)
{
    struct buffer text = {0};
    char *interpreter = realpath(base_of(recipe), NULL);
    buffer_printf(&text, "# For %s\n", interpreter ? interpreter : base_of(recipe));
    free(interpreter);
    json_t *requirements = python_requirements(recipe->packages);
    for (size_t i = 0; i < json_array_size(requirements); i++)
        buffer_printf(&text, "%s\n", json_string_value(json_array_get(requirements, i)));
    json_decref(requirements);
    return buffer_take(&text);
}

/* Whether the list of what `folder` was last given begins with the first `size` bytes of `wanted`. */
static bool was_built_from(const char *folder, const char *wanted, size_t size)
{
    char *path = text_format("%s/installed.txt", folder);
    struct buffer installed = {.max_size = 1000000};
    bool same =
        file_read(path, &installed) == 0 && installed.data && strncmp(installed.data, wanted, size) == 0;
    buffer_free(&installed);
    free(path);
    return same;
}

static int create_environment(const char *base, const char *folder, struct failure *failure)
{
    struct buffer output = {.max_size = 4096};
    int status = program_run((const char *const[]){base, "-I", "-c", "import ensurepip", NULL}, &output);
    buffer_free(&output);
    if (status != 0)
        return failure_set(
            failure, FAILURE_UNAVAILABLE,
            "%s cannot make an environment: install python3-venv, or name a Python with --python.", base);
    if (program_run((const char *const[]){base, "-I", "-m", "venv", "--clear", folder, NULL}, NULL) != 0)
        return failure_set(failure, FAILURE_UNAVAILABLE,
                           "Cannot make %s: mend what Python reported above, and start again.", folder);
    return 0;
}

static bool unpack_builder(const char *builder)
{
    static const char *const names[] = {"build.py", "pip_settings.py"};
    bool done = folder_make(builder, 0700) == 0;
    for (size_t i = 0; done && i < COUNT_OF(names); i++) {
        char *name = text_format("worker/kernel/packages/%s", names[i]);
        char *path = text_format("%s/%s", builder, names[i]);
        const struct asset *asset = asset_find(name);
        done = file_replace(path, asset->data, asset->size, 0600) == 0;
        free(path);
        free(name);
    }
    return done;
}

static int fill_environment(const char *folder, const char *wanted, struct failure *failure)
{
    static const char RUN[] = "import sys; sys.path.append(sys.argv[1])\n"
                              "from builder.build import main; sys.exit(main(*sys.argv[2:]))";
    char *python = text_format("%s/bin/python", folder), *builder = text_format("%s/builder", folder);
    char *pending = text_format("%s/wanted.txt", folder),
         *installed = text_format("%s/installed.txt", folder);
    /* uv's cache is the builder's folder: on one file system with the environment, so nothing is copied. */
    const char *const fill[] = {python, "-I", "-B", "-c", RUN, folder, pending, builder, NULL};
    bool done = unpack_builder(builder) && file_replace(pending, wanted, strlen(wanted), 0644) == 0 &&
                program_run(fill, NULL) == 0 && rename(pending, installed) == 0;

    free(installed);
    free(pending);
    free(builder);
    free(python);
    if (done)
        return 0;
    return failure_set(
        failure, FAILURE_UNAVAILABLE,
        "Could not install python.packages in %s: mend what was reported above, and start again.", folder);
}

/* It lets the environment's Python find a session's packages. Without it, sessions fall back on PYTHONPATH.
 */
static void put_path_file(const char *folder)
{
    const struct asset *line = asset_find("worker/kernel/packages/kernelgate.pth");
    char *pattern = text_format("%s/lib/python*/site-packages", folder);
    glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char *path = text_format("%s/kernelgate.pth", found.gl_pathv[i]);
        struct buffer old = {0};
        if (file_read(path, &old) != 0 || old.size != line->size ||
            memcmp(old.data, line->data, old.size) != 0)
            file_replace(path, line->data, line->size, 0644);
        buffer_free(&old);
        free(path);
    }
    globfree(&found);
    free(pattern);
}

int python_build(const struct settings *settings, const struct python_recipe *recipe, struct failure *failure)
{
    char *folder = state_path(settings, recipe->folder), *wanted = wanted_requirements(recipe);
    int rv = 0, lock = -1;
    if (!was_built_from(folder, wanted, strlen(wanted) + 1))
        lock = state_lock(settings, "python.lock", LOCK_EX);
    if (!was_built_from(folder, wanted, strlen(wanted) + 1)) {
        fprintf(stderr, "Building the Python environment in %s. This takes a minute, once.\n", folder);
        mode_t mask = umask(022);
        /* With the same interpreter, what is there stays, and only the difference is installed. */
        if (!was_built_from(folder, wanted, strcspn(wanted, "\n") + 1))
            rv = create_environment(base_of(recipe), folder, failure);
        if (rv == 0)
            rv = fill_environment(folder, wanted, failure);
        umask(mask);
    }
    put_path_file(folder);
    if (lock >= 0)
        close(lock);
    free(wanted);
    free(folder);
    return rv;
}

int python_prepare(struct settings *settings, struct failure *failure)
{
    const char *given = settings_text(settings, "python.path");
    char *python = given[0] != '\0' ? program_find(given) : state_path(settings, "python/bin/python");
    if (!python)
        return failure_set(failure, FAILURE_BAD_REQUEST, "There is no %s on PATH: give --python a full path.",
                           given);
    const struct python_recipe recipe = {.folder = "python",
                                         .packages = settings_list(settings, "python.packages")};
    int rv = given[0] == '\0' ? python_build(settings, &recipe, failure) : 0;
    if (rv == 0)
        rv = settings_set(settings, "python.path", python, failure);
    free(python);
    return rv;
}

int python_check(const struct settings *settings, struct failure *failure)
{
    const char *python = settings_text(settings, "python.path");
    struct buffer output = {.max_size = 4096};
    int status = program_run((const char *const[]){python, "-I", "-c", CHECK, NULL}, &output), cause = errno;
    buffer_free(&output);
    if (status == 0)
        return 0;
    if (status < 0 && cause == EACCES)
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "Kernels run as an ordinary user, who may not run %s: give --python one outside "
                           "any private home, or leave it out.",
                           python);
    if (status < 0)
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "Cannot run %s (%s): correct --python, or leave it out.", python, strerror(cause));
    if (status == LACKS_PACKAGE)
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "%s lacks IPython 8 or later, or cloudpickle: run `%s -m pip install ipython "
                           "cloudpickle uv --upgrade`, or leave out --python.",
                           python, python);
    return failure_set(failure, FAILURE_BAD_REQUEST, "%s is %s: correct --python, or leave it out.", python,
                       status == TOO_OLD ? "older than Python 3.10" : "not a working Python");
}
