/*
 * What the user must hear about losses that happened while no cell of theirs was running. Notices add up,
 * and the next cell's stderr begins with them. Each is {text, of_files?}.
 */
#include <stdlib.h>
#include <string.h>

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/machine/internal.h"

static json_t *shortened(const char *text)
{
    static const char sign[] = " [...]";
    size_t size = strlen(text);
    while (size > 0 && text[size - 1] == '\n')
        size--;
    if (size <= MACHINE_MAX_NOTICE_BYTES)
        return json_from_bytes(text, size);
    struct buffer start = {0};
    buffer_append(&start, text, utf8_whole_length(text, MACHINE_MAX_NOTICE_BYTES - strlen(sign)));
    buffer_append_text(&start, sign);
    json_t *result = json_from_bytes(start.data, start.size);
    buffer_free(&start);
    return result;
}

static bool is_waiting(const struct machine *machine, const json_t *notice)
{
    for (size_t i = 0; i < json_array_size(machine->notices); i++)
        if (json_equal(json_array_get(machine->notices, i), notice))
            return true;
    return false;
}

/* The first notices say what was lost, and the last ones how things stand now, so the middle ones go. */
static void thin_out(json_t *notices)
{
    if (json_array_size(notices) <= MACHINE_MAX_NOTICES)
        return;
    json_array_remove(notices, MACHINE_MAX_NOTICES / 2);
    json_array_set_new(notices, MACHINE_MAX_NOTICES / 2,
                       json_pack("{ss}", "text", "(More was lost meanwhile than is listed here.)"));
}

static void note_change(struct machine *machine)
{
    machine->notices_shown = false;
    effect_add(machine, EFFECT_KEEP_NOTICES);
}

void machine_add_notice(struct machine *machine, enum notice_topic topic, const char *text)
{
    json_t *notice = json_pack("{so so*}", "text", shortened(text), "of_files",
                               topic == NOTICE_OF_FILES ? json_true() : NULL);
    if (!is_waiting(machine, notice)) {
        json_array_append(machine->notices, notice);
        thin_out(machine->notices);
        note_change(machine);
    }
    json_decref(notice);
}

void machine_drop_kernel_notices(struct machine *machine)
{
    size_t count = json_array_size(machine->notices);
    for (size_t i = count; i-- > 0;)
        if (!json_get_flag(json_array_get(machine->notices, i), "of_files", false))
            json_array_remove(machine->notices, i);
    if (json_array_size(machine->notices) < count)
        note_change(machine);
}

json_t *machine_export_notices(const struct machine *machine)
{
    return json_array_size(machine->notices) > 0 ? json_copy(machine->notices) : NULL;
}

void machine_import_notices(struct machine *machine, json_t *notices)
{
    json_array_extend(machine->notices, notices);
}

/*
 * Editors run code of their own that is not silent, only kept out of the history. Nobody may read its output,
 * so it does not use the notices up. But an agent may run all its cells that way, so one such cell shows
 * them.
 */
void notices_tell(struct machine *machine, struct moment now, const json_t *request)
{
    bool is_counted = json_get_flag(request, "store_history", true);
    if (json_array_size(machine->notices) == 0 || json_get_flag(request, "silent", false) ||
        (!is_counted && machine->notices_shown))
        return;
    struct buffer text = {0};
    for (size_t i = 0; i < json_array_size(machine->notices); i++)
        buffer_printf(&text, "%s\n", json_get_text(json_array_get(machine->notices, i), "text"));
    cell_say(machine, now, text.data);
    buffer_free(&text);
    machine->notices_shown = true;
    if (is_counted) {
        json_array_clear(machine->notices);
        note_change(machine);
    }
}
