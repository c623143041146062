/* The tokens that a session's record names as its authors. */
#include "kernelgate/json.h"
#include "kernelgate/requests.h"
#include "kernelgate/text.h"
#include "worker/session/session.h"

/* The whole list, until there is any work. */
#define ANYONE "*"

void authors_restore(struct session *session, const struct bus_assignment *from)
{
    /* Release 0.1 recorded none, so the work in its sessions may be anyone's. */
    json_t *recorded = json_object_get(from->details, "authors");
    session->authors = json_is_array(recorded) ? json_copy(recorded)
                       : from->details         ? json_array()
                                               : json_pack("[s]", ANYONE);
}

json_t *authors_of_request(const json_t *request)
{
    return json_object_get(json_object_get(request, "caller"), "lineage");
}
