/* Opens the bus's connections, and finds out at once whether this Redis will do, and if not, why. */
#include <stdio.h>
#include <string.h>

#include "common/bus/internal.h"
#include "common/bus/scripts.h"
#include "kernelgate/log.h"
#include "kernelgate/text.h"

static void on_lane_lost(void *context, const struct failure *cause)
{
    struct bus *bus = context;
    char where[REDIS_ENDPOINT_TEXT_SIZE];
    redis_endpoint_format(&bus->primary, where);
    if (bus->state == BUS_UP)
        bus_reconnect(bus, FAILURE_UNAVAILABLE, "Lost Redis at %s (%s); connecting again.", where,
                      cause->message);
    else
        bus_reconnect(bus, cause->code, "Cannot reach Redis at %s (%s): %s.", where, cause->message,
                      cause->hint[0] ? cause->hint : "start redis-server there, or correct --redis");
}

static void explain_refusal(struct bus *bus, const char *error)
{
    static const struct {
        const char *sign, *advice;
        enum failure_code code;
    } causes[] = {
        {"NOAUTH", "it wants a password: write redis://user:password@host:port", FAILURE_BAD_REQUEST},
        {"WRONGPASS", "the user or password in redis.url is wrong", FAILURE_BAD_REQUEST},
        {"without any password", "it has no password: take the one in redis.url out", FAILURE_BAD_REQUEST},
        {"cluster", "it is in cluster mode, and kernelgate needs a single primary", FAILURE_BAD_REQUEST},
        {"NOPERM", "give its ACL user the rights that docs/cluster.md lists", FAILURE_BAD_REQUEST},
        {"can't access", "give its ACL user the rights that docs/cluster.md lists", FAILURE_BAD_REQUEST},
        {"ACL failure", "give its ACL user the rights that docs/cluster.md lists", FAILURE_BAD_REQUEST},
        {"DB index", "it has no database of the number in redis.url", FAILURE_BAD_REQUEST},
        {"compiling script", "kernelgate needs Redis 7.0 or later, or Valkey", FAILURE_BAD_REQUEST},
        {"readonly", "it is a replica: name the primary, or set redis.sentinels", FAILURE_UNAVAILABLE},
        {"", "see its log", FAILURE_UNAVAILABLE},
    };
    size_t i = 0;
    while (!strcasestr(error, causes[i].sign))
        i++;
    char where[REDIS_ENDPOINT_TEXT_SIZE];
    redis_endpoint_format(&bus->primary, where);
    bus_reconnect(bus, causes[i].code, "Cannot use Redis at %s; %s (%.200s).", where, causes[i].advice,
                  error);
}

static void on_greeting_step(void *context, redisReply *reply)
{
    if (reply && reply->type == REDIS_REPLY_ERROR)
        explain_refusal(context, reply->str);
}

static void on_lane_greeted(void *context, redisReply *reply)
{
    struct bus *bus = context;
    on_greeting_step(bus, reply);
    if (reply && bus->state == BUS_GREETING && --bus->greetings_due == 0)
        bus_come_up(bus);
}

static void judge_memory(struct bus *bus, const char *policy, double max_mb)
{
    struct bus_report *report = &bus->report;
    /* One user's records and sessions, paused logs, closed logs and history, and one worker's logs. */
    double needed_mb = settings_number(bus->settings, "quota.redis_mb") * (1 + 3 / 4.0) +
                       settings_number(bus->settings, "bus.worker_log_mb");
    report->knows_policy = policy[0] != '\0';
    report->warning[0] = '\0';
    if (max_mb > 0 && !text_equal(policy, "noeviction"))
        snprintf(report->warning, sizeof report->warning,
                 "Redis's maxmemory-policy is %.40s, so it drops keys when it is full: set it to noeviction.",
                 policy);
    else if (max_mb > 0 && max_mb < needed_mb)
        snprintf(
            report->warning, sizeof report->warning,
            "Redis's maxmemory is %.0f MB, and one user may fill %.0f MB: raise it, or lower quota.redis_mb "
            "and bus.worker_log_mb.",
            max_mb, needed_mb);
    if (report->warning[0] && !bus->is_probe)
        log_warning("%s", report->warning);
}

static void on_hello(void *context, redisReply *reply)
{
    struct bus *bus = context;
    if (reply && reply->type == REDIS_REPLY_ARRAY && reply->elements == 5) {
        char where[REDIS_ENDPOINT_TEXT_SIZE];
        redis_endpoint_format(&bus->primary, where);
        snprintf(bus->report.server, sizeof bus->report.server, "%.60s at %.400s", reply->element[2]->str,
                 where);
        judge_memory(bus, reply->element[3]->str, (double)reply->element[4]->integer / 1e6);
        if (!text_equal(reply->element[0]->str, reply->element[1]->str)) {
            bus_reconnect(
                bus, FAILURE_BAD_REQUEST,
                "Redis holds kernelgate's format %.20s, and this version reads format %s: run the version "
                "that wrote it, or choose another redis.prefix.",
                reply->element[1]->str, reply->element[0]->str);
            return;
        }
        bus_ask_time(bus);
        redis_send(bus->lanes[LANE_COMMANDS], REDIS_WORDS("PING"), on_lane_greeted, bus);
    }
    on_greeting_step(bus, reply);
}

/* Redis hangs up on a long command from a client that it has not let in, and its reason would be lost. */
static void on_admitted(void *context, redisReply *reply)
{
    struct bus *bus = context;
    on_greeting_step(bus, reply);
    if (!reply || bus->state != BUS_GREETING)
        return;
    scripts_load(bus->lanes[LANE_COMMANDS], on_greeting_step, bus);
    struct redis_command hello = bus_script(bus, "hello");
    /* Quotas are the gateways' settings, but workers' scripts need this one too. */
    if (bus->is_probe || bus->observer.reads_inbox)
        redis_add_text(&hello, "");
    else
        redis_add_integer(&hello, (int64_t)(settings_number(bus->settings, "quota.redis_mb") * 1e6));
    redis_send(bus->lanes[LANE_COMMANDS], &hello, on_hello, bus);
}

static struct redis_connection *open_lane(struct bus *bus, enum bus_lane lane)
{
    struct redis_handlers handlers = {on_lane_lost, lane == LANE_MESSAGES ? channels_deliver : NULL};
    struct redis_connection *connection =
        redis_connect(bus->loop, &bus->primary, bus->tls, bus->timeout_ms, &handlers, bus);
    if (bus->url.user[0])
        redis_send(connection, REDIS_WORDS("AUTH", bus->url.user, bus->url.password), on_greeting_step, bus);
    else if (bus->url.password[0])
        redis_send(connection, REDIS_WORDS("AUTH", bus->url.password), on_greeting_step, bus);
    if (bus->url.database != 0) {
        struct redis_command *select = REDIS_WORDS("SELECT");
        redis_add_integer(select, bus->url.database);
        redis_send(connection, select, on_greeting_step, bus);
    }
    bus->greetings_due++;
    return bus->lanes[lane] = connection;
}

void bus_greet(struct bus *bus)
{
    bus->state = BUS_GREETING;
    bus->greetings_due = 0;
    redis_send(open_lane(bus, LANE_COMMANDS), REDIS_WORDS("PING"), on_admitted, bus);

    struct redis_connection *messages = open_lane(bus, LANE_MESSAGES);
    /* An ACL user with no right to our channels is found out here, and not at the first request. */
    struct redis_command *subscribe = REDIS_WORDS("SUBSCRIBE");
    redis_add_owned(subscribe, text_format("%shello", bus->prefix));
    redis_send(messages, subscribe, on_greeting_step, bus);
    channels_subscribe_all(bus);
    redis_send(messages, REDIS_WORDS("PING"), on_lane_greeted, bus);

    if (bus->observer.reads_inbox)
        redis_send(open_lane(bus, LANE_INBOX), REDIS_WORDS("PING"), on_lane_greeted, bus);
}
