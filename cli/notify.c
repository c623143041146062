/* `notify`: posts a test message as a worker with the same settings would. */
#include <stdlib.h>
#include <sysexits.h>

#include "cli/commands.h"
#include "worker/notify/webhook.h"

static int post_test(const struct webhook *webhook, const struct settings *settings)
{
    struct failure doubt, failure;
    char *base_url = message_base_url(settings, &doubt, &failure);
    if (!base_url)
        return command_fail(&failure, EX_CONFIG);
    if (doubt.code)
        command_fail(&doubt, 0);
    struct message message = message_for_test(base_url);
    struct webhook_reply reply = webhook_post(webhook, &message, NULL);
    if (!reply.failure.code)
        printf("notify.url took a test message, %s. Its link is %s\n",
               webhook->key_count > 0 ? "signed with notify.secret"
                                      : "unsigned since notify.secret is not set",
               message.link);
    message_free(&message);
    free(base_url);
    return reply.failure.code ? command_fail(&reply.failure, EXIT_FAILURE) : 0;
}

int command_notify(struct options *options)
{
    struct webhook webhook;
    struct failure failure;
    if (settings_text(options->settings, "notify.url")[0] == '\0') {
        failure_set(&failure, FAILURE_BAD_REQUEST, "notify.url is not set.");
        failure_hint(&failure, "Give the server's own settings with --config, or set KERNELGATE_NOTIFY_URL.");
        return command_fail(&failure, EX_CONFIG);
    }
    if (webhook_init(&webhook, options->settings, &failure) != 0)
        return command_fail(&failure, EX_CONFIG);
    int status = post_test(&webhook, options->settings);
    webhook_free(&webhook);
    return status;
}
