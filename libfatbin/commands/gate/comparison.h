/* --baseline: what got worse. */
#ifndef COMMANDS_GATE_COMPARISON_H
#define COMMANDS_GATE_COMPARISON_H

#include "commands/gate/baseline.h"

struct comparison {
    struct baseline baseline;
    struct table families;
    /* Every input so far was a file with an entry to be compared with. The baseline's other
     * packages may then be another run's. */
    bool is_of_chosen_files;
};

bool comparison_start(struct comparison *comparison, struct session *session, struct error *error);
bool comparison_judge(struct comparison *comparison, struct input *input,
                      const struct baseline_entry *now, bool is_in_mirror, struct error *error);
/* Reports the packages that no input stood for. */
bool comparison_finish(const struct comparison *comparison, struct session *session,
                       struct error *error);

#endif
