#include "cli/host/python.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/host/program.h"
#include "cli/host/state.h"
#include "kernelgate/file.h"
#include "kernelgate/text.h"

/* Not whichever is first on PATH: that may live under a home that the services cannot read. */
static const char SYSTEM_PYTHON[] = "/usr/bin/python3";
/* The kernel extends IPython's shell, which a new major version may change. */
static const char OWN_REQUIREMENTS[] = "ipython<10\ncloudpickle\nuv\n";
static const char INSTALLED_LIST[] = "python/installed.txt";

enum {
    TOO_OLD = 3,
    LACKS_PACKAGE = 4
};
/* IPython has brought stack_data with it since version 8. */
static const char CHECK[] =
    "import importlib.util, sys\n"
    "found = all(map(importlib.util.find_spec, ['IPython', 'stack_data', 'cloudpickle']))\n"
    "sys.exit(3 if sys.version_info < (3, 10) else 0 if found else 4)";

/* The interpreter's name is in it, so that an upgrade of the system's Python builds the environment again. */
static char *wanted_requirements(const struct settings *settings)
{
    struct buffer text = {0};
    char *interpreter = realpath(SYSTEM_PYTHON, NULL);
    buffer_printf(&text, "# For %s\n%s", interpreter ? interpreter : SYSTEM_PYTHON, OWN_REQUIREMENTS);
    free(interpreter);
    const json_t *packages = settings_list(settings, "python.packages");
    for (size_t i = 0; i < json_array_size(packages); i++)
        buffer_printf(&text, "%s\n", json_string_value(json_array_get(packages, i)));
    return buffer_take(&text);
}

static bool needs_building(const struct settings *settings)
{
    if (settings_text(settings, "python.path")[0] != '\0')
        return false;
    char *path = state_path(settings, INSTALLED_LIST), *wanted = wanted_requirements(settings);
    struct buffer installed = {.max_size = 1000000};
    bool current = file_read(path, &installed) == 0 && text_equal(installed.data, wanted);
    buffer_free(&installed);
    free(wanted);
    free(path);
    return !current;
}

static int check_buildable(struct failure *failure)
{
    struct buffer output = {.max_size = 4096};
    int status =
        program_run((const char *const[]){SYSTEM_PYTHON, "-I", "-c", "import ensurepip", NULL}, &output);
    buffer_free(&output);
    if (status == 0)
        return 0;
    return failure_set(failure, FAILURE_UNAVAILABLE,
                       "%s cannot make an environment: install python3-venv, or name a Python with --python.",
                       SYSTEM_PYTHON);
}

static int build_environment(const struct settings *settings, const char *python, struct failure *failure)
{
    char *folder = state_path(settings, "python"), *wanted = wanted_requirements(settings);
    char *pending = state_path(settings, "python/wanted.txt"),
         *installed = state_path(settings, INSTALLED_LIST);
    mode_t mask = umask(022);
    const char *const create[] = {SYSTEM_PYTHON, "-m", "venv", folder, NULL};
    const char *const install[] = {python, "-m",    "pip", "install", "--disable-pip-version-check",
                                   "-r",   pending, NULL};
    int rv = 0;

    fprintf(stderr, "Building the Python environment in %s. This takes a minute, once.\n", folder);
    if (check_buildable(failure) != 0)
        rv = failure->code;
    else if (program_run(create, NULL) != 0)
        rv = failure_set(failure, FAILURE_UNAVAILABLE,
                         "Cannot make %s: mend what Python reported above, and start again.", folder);
    else if (file_replace(pending, wanted, strlen(wanted), 0644) != 0 || program_run(install, NULL) != 0 ||
             rename(pending, installed) != 0)
        rv = failure_set(
            failure, FAILURE_UNAVAILABLE,
            "pip could not install python.packages: mend what it reported above, and start again.");
    umask(mask);
    free(installed);
    free(pending);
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
    int rv = 0;
    if (needs_building(settings)) {
        int lock = state_lock(settings, "python.lock", LOCK_EX);
        if (needs_building(settings))
            rv = build_environment(settings, python, failure);
        if (lock >= 0)
            close(lock);
    }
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
