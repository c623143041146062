#include "gateway/doors/notebooks/ipynb.h"

#include "kernelgate/json_scan.h"
#include "kernelgate/text.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

/* Browsers and Python write things that our reader stops at. A person's work must be saved all the same. */
static bool is_only_unusual(const struct json_scanner *scanner)
{
    return scanner->fault == JSON_FAULT_ESCAPE || scanner->fault == JSON_FAULT_NUMBER ||
           scanner->fault == JSON_FAULT_DEPTH || text_starts_with(scanner->at, "NaN") ||
           text_starts_with(scanner->at + (*scanner->at == '-'), "Infinity");
}

int ipynb_check(const char *text, size_t size, struct failure *failure)
{
    size_t skipped = text_starts_with(text, BYTE_ORDER_MARK) ? sizeof BYTE_ORDER_MARK - 1 : 0;
    struct json_scanner scanner = {text + skipped, text + size};
    json_scan_space(&scanner);
    if (*scanner.at != '{')
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "The body is not an .ipynb file, which is a JSON object.");
    if (!json_scan_value(&scanner, JSON_MAX_STORED_DEPTH))
        return is_only_unusual(&scanner) ? 0 : json_scan_explain(&scanner, text, failure);
    return json_scan_end(&scanner) ? 0 : json_scan_explain(&scanner, text, failure);
}
