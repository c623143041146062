/* What an operator writes: flags, store.url, and the entries of sandbox.network_allow and sandbox.mounts. */
#include <assert.h>

/* NOLINTBEGIN(bugprone-suspicious-include): their parsers are static. */
#include "worker/sandbox/network.c"
#include "worker/store/s3.c"
/* NOLINTEND(bugprone-suspicious-include) */

#include "cli/options.h"
#include "kernelgate/json.h"
#include "tests/fuzz/choice.h"
#include "worker/sandbox/mounts.h"

enum {
    MAX_WORDS = 16
};

/* As a command line with a word on each line, and as a flag's value, which must arrive as it is. */
static void check_flags(const char *text, size_t size)
{
    static const char flags[] = "code session upload output history count days live";
    char *words = text_copy(text), *rest = words, *argv[MAX_WORDS + 1] = {"run"};
    int argc = 1;
    while (rest && argc < MAX_WORDS)
        argv[argc++] = strsep(&rest, "\n");
    struct options options;
    struct failure failure = {0};
    if (options_parse(&options, argc, argv, flags, &failure) == 0)
        assert(options.history >= 0 && options.count >= 0 && options.days >= 0 && options.output[0] != '\0' &&
               !options.user && !options.approval && (options.operand || !options.argument));
    else
        assert(failure.message[0] != '\0');
    options_free(&options);
    free(words);

    assert(options_parse(&options, 3, (char *[]){"run", "-c", (char *)text, NULL}, flags, &failure) == 0);
    assert(text_equal(options.code, text) && !options.operand && !options.help);
    options_free(&options);
}

/* No request is made. A bucket and a prefix need no escaping in a URL, and together are what was written. */
static void check_store_url(const char *text, size_t size)
{
    static const char endpoint[] = "http://127.0.0.1:1";
    struct settings *settings = settings_new();
    struct failure failure = {0};
    assert(settings_set(settings, "store.s3_endpoint", endpoint, &failure) == 0);
    setenv("AWS_ACCESS_KEY_ID", "id", 1);
    setenv("AWS_SECRET_ACCESS_KEY", "secret", 1);
    struct store *store =
        settings_set(settings, "store.url", text, &failure) == 0 ? store_new(settings, &failure) : NULL;
    assert(store || failure.code == FAILURE_BAD_REQUEST);
    if (store && !text_starts_with(text, "file:///")) {
        const struct s3_store *s3 = (struct s3_store *)store;
        char *read = text_format("s3:/%s/%s", s3->bucket.url + strlen(endpoint), s3->prefix);
        char *written = text_format("%s%s", text, text[strlen(text) - 1] == '/' ? "" : "/");
        assert(text_equal(read, written) && !strpbrk(read, "?#%@ \r\n"));
        free(read);
        free(written);
    }
    store_free(store);
    settings_free(settings);
}

/* An entry goes into the firewall's rules or pasta's arguments as it is, so it must be only what it seems. */
static void check_network_entry(const char *text, size_t size)
{
    const char *port = loopback_port(text);
    if (port)
        assert(!is_range(text) && !port[strspn(port, "0123456789")] && strtoull(port, NULL, 10) - 1 < 65535);
    if (is_range(text)) {
        const char *slash = strchr(text, '/');
        assert(!text[strspn(text, "0123456789./")] && slash == strrchr(text, '/'));
        assert(strtoull(text, NULL, 10) != 127 && (!slash || strtoull(slash + 1, NULL, 10) <= 32));
    }
}

/* Only :rw at its very end lets a folder be written, and the suffix is no part of the folder's name. */
static void check_mount_entry(const char *text, size_t size)
{
    static const char *const suffixes[] = {":ro", ":rw", ":rw:ro", ":rw/"};
    if (!utf8_is_valid(text, size) || size > PATH_MAX / 2)
        return;
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char *entry = text_format("/%s%s", text, suffixes[i]);
        json_t *allowed = json_pack("[s]", entry);
        json_t *readable = mounts_list_allowed(allowed, false),
               *writable = mounts_list_allowed(allowed, true);
        if (!text_equal(suffixes[i], ":rw/"))
            entry[strlen(entry) - strlen(":ro")] = '\0';
        assert(text_equal(json_string_value(json_array_get(readable, 0)), entry));
        assert((json_array_size(writable) > 0) == text_equal(suffixes[i], ":rw"));
        json_decref(allowed);
        json_decref(readable);
        json_decref(writable);
        free(entry);
    }
    char *closed = text_format("%s/", text);
    assert(path_is_plain(text) ==
           (text[0] == '/' && !strstr(closed, "//") && !strstr(closed, "/./") && !strstr(closed, "/../")));
    free(closed);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size)
{
    static fuzz_check *const checks[] = {check_flags, check_store_url, check_network_entry,
                                         check_mount_entry};
    return check_chosen(checks, COUNT_OF(checks), data, size);
}
