/* Subscriptions, which are made again on each connection, and the signals that ride on them. */
#include <stdlib.h>
#include <string.h>

#include "common/bus/internal.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/records.h"
#include "kernelgate/text.h"

struct channel {
    struct bus *bus;
    char *name;
    bus_message_callback *callback; /* NULL once it is unsubscribed. */
    void *context;
    int replies_due;
};

struct signal_listener {
    SLIST_ENTRY(signal_listener) link;
    struct bus *bus;
    char *topic;
    void (*on_signal)(void *context, json_t *message);
    void *context;
};

static char *channel_name(const struct bus *bus, const char *kind, const char *name)
{
    return text_format("%s%s:%s", bus->prefix, kind, name);
}

static void free_if_unused(struct channel *channel)
{
    if (channel->callback || channel->replies_due > 0)
        return;
    free(channel->name);
    free(channel);
}

static void on_subscribed(void *context, redisReply *reply)
{
    struct channel *channel = context;
    if (reply && reply->type == REDIS_REPLY_ERROR)
        bus_reconnect(channel->bus, FAILURE_UNAVAILABLE, "Redis refused a subscription (%.200s).",
                      reply->str);
    else if (reply && channel->callback && bus_is_up(channel->bus))
        channel->callback(channel->context, NULL, 0);
    channel->replies_due--;
    free_if_unused(channel);
}

static void subscribe(void *value, void *context)
{
    struct channel *channel = value;
    channel->replies_due++;
    redis_send(channel->bus->lanes[LANE_MESSAGES], REDIS_WORDS("SUBSCRIBE", channel->name), on_subscribed,
               channel);
}

static bool can_subscribe(const struct bus *bus)
{
    return bus->state == BUS_GREETING || bus->state == BUS_UP;
}

void bus_subscribe(struct bus *bus, const char *kind, const char *name, bus_message_callback *callback,
                   void *context)
{
    struct channel *channel = memory_new(sizeof *channel);
    *channel = (struct channel){bus, channel_name(bus, kind, name), callback, context};
    table_put(&bus->channels, channel->name, channel);
    if (can_subscribe(bus))
        subscribe(channel, NULL);
}

static void drop_channel(struct channel *channel)
{
    table_remove(&channel->bus->channels, channel->name);
    channel->callback = NULL;
    free_if_unused(channel);
}

void bus_unsubscribe(struct bus *bus, const char *kind, const char *name)
{
    char *full_name = channel_name(bus, kind, name);
    if (can_subscribe(bus))
        redis_send(bus->lanes[LANE_MESSAGES], REDIS_WORDS("UNSUBSCRIBE", full_name), NULL, NULL);
    drop_channel(table_get(&bus->channels, full_name));
    free(full_name);
}

void bus_publish(struct bus *bus, const char *kind, const char *name, const void *data, size_t size)
{
    struct redis_command *publish = REDIS_WORDS("PUBLISH");
    redis_add_owned(publish, channel_name(bus, kind, name));
    redis_add_bytes(publish, data, size);
    bus_call(bus, publish, NULL, NULL);
}

void channels_subscribe_all(struct bus *bus)
{
    table_each(&bus->channels, subscribe, NULL);
}

static void confirm(void *value, void *context)
{
    struct channel *channel = value;
    if (channel->replies_due == 0 && bus_is_up(channel->bus))
        channel->callback(channel->context, NULL, 0);
}

void channels_confirm_all(struct bus *bus)
{
    table_each(&bus->channels, confirm, NULL);
}

void channels_deliver(void *context, const char *name, const char *data, size_t size)
{
    struct channel *channel = table_get(&((struct bus *)context)->channels, name);
    if (channel)
        channel->callback(channel->context, data, size);
}

void channels_free(struct bus *bus)
{
    while (table_size(&bus->channels) > 0)
        drop_channel(table_first(&bus->channels));
    table_free(&bus->channels);
    while (!SLIST_EMPTY(&bus->listeners)) {
        struct signal_listener *listener = SLIST_FIRST(&bus->listeners);
        SLIST_REMOVE_HEAD(&bus->listeners, link);
        free(listener->topic);
        free(listener);
    }
}

void signal_send(struct bus *bus, const char *topic, const json_t *message)
{
    char *text = json_dumps(message, JSON_COMPACT);
    if (text)
        bus_publish(bus, "signal", topic, text, strlen(text));
    free(text);
}

static void on_signal_message(void *context, const char *data, size_t size)
{
    const struct signal_listener *first = context, *listener;
    json_t *message = data ? json_load_stored(data, size) : NULL;
    SLIST_FOREACH(listener, &first->bus->listeners, link)
    {
        if (text_equal(listener->topic, first->topic))
            listener->on_signal(listener->context, message);
    }
    json_decref(message);
}

void signal_listen(struct bus *bus, const char *topic, void (*on_signal)(void *context, json_t *message),
                   void *context)
{
    struct signal_listener *listener = memory_new(sizeof *listener);
    *listener = (struct signal_listener){
        .bus = bus, .topic = text_copy(topic), .on_signal = on_signal, .context = context};
    SLIST_INSERT_HEAD(&bus->listeners, listener, link);
    char *name = channel_name(bus, "signal", topic);
    if (!table_get(&bus->channels, name))
        bus_subscribe(bus, "signal", topic, on_signal_message, listener);
    free(name);
}
