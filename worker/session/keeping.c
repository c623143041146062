#include "worker/session/keeping.h"

#include "kernelgate/json.h"
#include "kernelgate/text.h"
#include "worker/session/session.h"

bool keeping_is_snapshot(const struct session *session)
{
    return text_equal(json_get_text(session->labels, SNAPSHOT_LABEL), session->name);
}

double keeping_ttl_s(const struct session *session)
{
    return settings_number(session->worker->settings,
                           keeping_is_snapshot(session) ? "bus.snapshot_ttl_s" : "bus.paused_ttl_s");
}
