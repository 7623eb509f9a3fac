#include "base/scratch.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

#define PREFIX ".fatpatch-"

enum {
    DIGITS = 16
};

struct scratch_name scratch_name(uint64_t unique) {
    struct scratch_name name;
    snprintf(name.text, sizeof name.text, PREFIX "%016" PRIx64, unique);
    return name;
}

bool scratch_is_temporary_name(const char *name) {
    struct bytes rest = bytes_of_text(name);
    return text_take(&rest, PREFIX) && rest.size == DIGITS &&
           strspn((const char *)rest.data, "0123456789abcdef") == DIGITS;
}
