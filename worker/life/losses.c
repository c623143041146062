/*
 * What a session that comes back from a checkpoint has lost, in words for its next cell. The reader may be a
 * model that saw no event and no reply, so each notice says what happened, what is gone and what to do.
 */
#include <stdlib.h>

#include "worker/life/internal.h"

enum {
    REASONS_BYTES = 900, /* Past this much text, variables are only named; and past the next, counted. */
    NAMES_BYTES = 1600,
    REASON_BYTES = 200,
};

static const char *what_happened(const struct life *life)
{
    if (life->config.origin == ORIGIN_FORK)
        return "This session was forked from another";
    if (life->config.origin == ORIGIN_LOST)
        return "This session was restored from a checkpoint";
    if (json_get_flag(life->checkpoint, "gave_way", false))
        return "This session was paused to make room for another user's";
    return "This session was paused and resumed";
}

static void append_skipped(struct buffer *text, const json_t *skipped)
{
    size_t count = json_array_size(skipped), i = 0;
    for (; i < count && text->size < NAMES_BYTES; i++) {
        const json_t *entry = json_array_get(skipped, i);
        const char *name = json_get_text(entry, "name"), *reason = json_get_text(entry, "reason");
        buffer_printf(text, "%s%.100s", i > 0 ? ", " : "", name ? name : "?");
        if (reason && text->size < REASONS_BYTES)
            buffer_printf(text, " (%.*s)", (int)REASON_BYTES, reason);
    }
    if (i < count)
        buffer_printf(text, " and %zu more", count - i);
}

static void tell_of_variables(struct life *life)
{
    const json_t *skipped = json_object_get(life->resumed, "skipped"), *first = json_array_get(skipped, 0);
    if (text_equal(json_get_text(first, "name"), "*")) {
        life_notify(
            life, NOTICE_OF_KERNEL,
            "%s. The variables could not be saved; the files were. %s Run again the code that made them.",
            what_happened(life), json_get_text(first, "reason"));
    } else if (json_get_flag(json_object_get(life->checkpoint, "left_behind"), "variables", false)) {
        life_notify(
            life, NOTICE_OF_KERNEL,
            "%s. Only its files were saved, so it has no variables. Run again the code that made them.",
            what_happened(life));
    } else if (first) {
        struct buffer names = {0};
        append_skipped(&names, skipped);
        life_notify(life, NOTICE_OF_KERNEL,
                    "%s. These variables could not be kept: %s. Make them again before you use them.",
                    what_happened(life), names.data);
        buffer_free(&names);
    }
}

static void tell_of_left_behind(struct life *life)
{
    static const char *const kinds[][2] = {{"threads", "threads"},
                                           {"tasks", "asyncio tasks"},
                                           {"processes", "processes"},
                                           {"children", "child sessions, with their variables"},
                                           {"tmp", "files in /tmp"}};
    const json_t *left = json_object_get(life->checkpoint, "left_behind");
    struct buffer text = {0};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        const json_t *names = json_object_get(left, kinds[i][0]);
        for (size_t j = 0, count = json_array_size(names); j < count; j++) {
            if (j == 0)
                buffer_printf(&text, "%s%s (", text.size > 0 ? "; " : "", kinds[i][1]);
            buffer_printf(&text, "%s%s", json_string_value(json_array_get(names, j)),
                          j + 1 < count ? ", " : ")");
        }
    }
    /* They ran on while the folder was being saved. */
    bool wrote_on = (json_object_get(left, "threads") || json_object_get(left, "processes")) &&
                    !life->config.has_workspace && !life->config.has_last_files;
    if (text.size > 0)
        life_notify(life, NOTICE_OF_KERNEL,
                    "%s. These are gone: %s. Start or make again those that you need.%s", what_happened(life),
                    text.data,
                    wrote_on ? " Files that they wrote during the save may be missing or cut short." : "");
    buffer_free(&text);
}

const char *losses_tell_of_expiry(struct life *life, struct moment now)
{
    static const char news[] =
        "An earlier session of this name expired, so its variables and files were deleted.";
    if (!life->config.expired_at)
        return NULL;
    life_notify(
        life, NOTICE_OF_FILES,
        "%s It had been paused for too long (bus.paused_ttl_s), and ended %.1f days ago. This one started "
        "empty: make or upload again what you need. Files in a workspace never expire.",
        news, (double)(now.unix_ms - life->config.expired_at) / 86400e3);
    return news;
}

const char *losses_tell_of_files(const struct life *life)
{
    if (life->config.is_child)
        return "Its files are those that its parent session has now.";
    if (life->config.has_workspace)
        return "Its files are those that its workspace has now, so they may be newer than the variables.";
    if (life->config.has_last_files)
        return life->checkpoint && life->request != REQUEST_RESTART
                   ? "Its files were kept as it last had them, so they may be newer than the variables."
                   : "Its files were kept as it last had them.";
    if (life->config.from_archive)
        return life->checkpoint ? "Its files are as they were when it was last saved." : "It has no files.";
    return life->checkpoint
               ? "Files that were written after that checkpoint are missing. If the lost worker comes back "
                 "with them, they will appear in recovered/."
               : "It has no files. If the lost worker comes back with them, they will appear in recovered/.";
}

static void tell_of_worker_death(struct life *life, struct moment now)
{
    double age_s = (double)(now.unix_ms - json_get_integer(life->checkpoint, "created_at", 0)) / 1000;
    if (life->config.has_last_files && life->request == REQUEST_RESTART)
        return;
    if (life->config.from_archive)
        life_notify(life, NOTICE_OF_FILES,
                    "This session was restored from a backup, so its %sthreads, processes, child sessions "
                    "and files in /tmp are gone. %s",
                    life->checkpoint ? "" : "variables, ", losses_tell_of_files(life));
    else if (!life->checkpoint)
        life_notify(life, NOTICE_OF_FILES,
                    "This session's worker was lost before the session had a checkpoint, so its variables, "
                    "threads, processes and files in /tmp are gone: make them again. %s",
                    losses_tell_of_files(life));
    else
        life_notify(life, NOTICE_OF_FILES,
                    "This session's worker was lost, so it went back to a checkpoint from %.0f s before. Its "
                    "threads, its processes and its files in /tmp are gone. %s",
                    age_s, losses_tell_of_files(life));
}

bool life_has_untold_loss(const struct life *life)
{
    return life->loss_is_untold;
}

void losses_tell(struct life *life, struct moment now)
{
    bool was_untold = life->loss_is_untold;
    life->loss_is_untold = life->state == LIFE_READ_ONLY && life->config.origin == ORIGIN_LOST;
    if (life->loss_is_untold != was_untold)
        life_do(life, DO_DESCRIBE);
    /* It runs no cell, and each refusal says why. */
    if (life->state == LIFE_READ_ONLY)
        return;
    if (life->config.origin == ORIGIN_LOST || life->config.has_last_files)
        tell_of_worker_death(life, now);
    if (life->request == REQUEST_RESTART) {
        life_do(life, DO_DROP_KERNEL_NOTICES);
        return;
    }
    if (life->config.origin == ORIGIN_LOST) {
        char *undone = undone_tell(life);
        life_notify(life, NOTICE_OF_KERNEL, "%s", undone);
        free(undone);
    }
    tell_of_variables(life);
    tell_of_left_behind(life);
}
