/* What an input that is a sidecar store holds, root by root. */
#ifndef REPORT_STORE_CONTENTS_H
#define REPORT_STORE_CONTENTS_H

#include "session/session.h"

/* A pass. It sets the input's `is_store`, `roots` and `store_size`. */
bool store_contents_list(struct input *input, struct session *session, struct error *error);

#endif
