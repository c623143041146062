#include "common/settings/toml.h"

#include <cstdio>
#include <cstring>
#include <sstream>
#include <toml++/toml.h>

char *toml_to_json(const char *text, size_t size, char *error, size_t error_size)
{
    try {
        std::ostringstream json;
        json << toml::json_formatter{toml::parse(std::string_view(text, size))};
        return strdup(json.str().c_str());
    } catch (const toml::parse_error &fault) {
        snprintf(error, error_size, "line %u, column %u: %s", fault.source().begin.line,
                 fault.source().begin.column, fault.what());
    } catch (const std::exception &fault) {
        snprintf(error, error_size, "%s", fault.what());
    }
    return nullptr;
}
