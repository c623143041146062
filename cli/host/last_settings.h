/*
 * The settings that the state folder's last `up` was given, as {values: {NAME: value}, secrets: [NAME]}. They
 * tell `backup` where the data is, and go into its archive. A secret is only named, and stays
 * wherever the operator keeps it.
 */
#ifndef CLI_HOST_LAST_SETTINGS_H
#define CLI_HOST_LAST_SETTINGS_H

#include "kernelgate/settings.h"

#define LAST_SETTINGS "last-settings.json"

/* A new record of those that were given, without any that only name a part of the state folder. */
json_t *last_settings_describe(const struct settings *settings);
/* Takes out those that a client command chooses when it starts an `up` for itself. */
void last_settings_drop_on_demand(json_t *record);
/* Whether it names no more than a Python, and would replace a record that may say where the data is. */
bool last_settings_would_forget(const struct settings *settings, const json_t *record);
/* 0, or -1 with errno. */
int last_settings_write(const struct settings *settings, const json_t *record);
/* A new record, which is empty if the state folder has none. */
json_t *last_settings_read(const struct settings *settings);

/* Borrowed, or NULL. */
const char *last_settings_text(const json_t *record, const char *name);
bool last_settings_has_own_redis(const json_t *record);

#endif
