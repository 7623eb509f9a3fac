#include "decide/advice.h"

#include "base/path.h"
#include "decide/options.h"

struct cure cure_of(const struct decision *decision) {
    const struct gpu_file *file = decision->file;
    if (decision->route)
        return (struct cure){.exists =
                                 decision->outcome != FATBIN_CANNOT &&
                                 !(decision->may_pass_unseen && decision_is_delivered(decision))};
    if (decision->outcome == FATBIN_ALREADY_SERVED || file->node->excluded ||
        !reasons_all_take_consent(decision->compile_blockers))
        return (struct cure){0};

    uint64_t to_compile = reasons_consent(decision->compile_blockers);
    bool may_be_patched = file->key.may_be_patched && !file->task->stays_with_store;
    bool needs_store = decision->patch_blockers || !may_be_patched;
    bool store_serves = decision->is_loaded && gpu_file_can_be_stored(file) &&
                        reasons_all_have(decision->patch_blockers, REASON_STORE_CURES);
    bool patch_serves = may_be_patched && !gpu_file_is_left_out(file) &&
                        reasons_all_take_consent(decision->patch_blockers);
    struct cure cure = {.exists = true};
    if (patch_serves)
        cure.flags = cure.consents = to_compile | reasons_consent(decision->patch_blockers);
    if (needs_store && store_serves) {
        cure.flags = to_compile | FATBIN_SIDECAR;
        cure.flags |= file->key.is_nvidias ? FATBIN_INCLUDE_NVIDIA : 0;
    }
    cure.exists = cure.flags != 0;
    return cure;
}

static void take_cure(struct advice *advice, const struct decision *decision) {
    struct cure cure = cure_of(decision);
    const uint64_t no_risk = FATBIN_SIDECAR | FATBIN_INCLUDE_NVIDIA;
    if (cure_is_safe(cure)) {
        advice->has_safe = true;
        advice->safe_flags |= cure.flags;
    } else if (cure.flags & FATBIN_INCLUDE_NVIDIA) {
        advice->nvidia_flags |= cure.flags & ~no_risk ? 0 : cure.flags;
    } else {
        advice->risky_flags |= cure.consents ? 0 : cure.flags;
    }
    advice->risky_flags |= cure.consents;
}

struct advice advice_for(const struct input *input, size_t gpu) {
    struct advice advice = {0};
    bool uses_store = false;
    FOR_EACH (node, &input->binaries) {
        const struct gpu_file *file = gpu_file_of(*node);
        struct decisions cursor = {.file = file};
        uses_store |= file->key.store != NULL;
        for (struct decision decision; decisions_next(&cursor, &decision);) {
            bool is_wanted = decision.matters && decision.outcome != FATBIN_ALREADY_SERVED;
            if (is_wanted && (gpu == ALL_GPUS || gpu == cursor.gpu))
                take_cure(&advice, &decision);
        }
    }
    if (uses_store)
        advice.safe_flags |= FATBIN_SIDECAR;
    if (advice.risky_flags && uses_store)
        advice.risky_flags |= FATBIN_SIDECAR;
    return advice;
}

struct command_line {
    struct pool *pool;
    struct error *error;
    string_list words;
    bool failed;
};

static void add_word(struct command_line *line, const char *word) {
    if (!line->failed)
        line->failed = !word || !VECTOR_PUSH(line->pool, line->error, &line->words, word);
}

static void add_option(struct command_line *line, const struct option_row *row, const char *value) {
    add_word(line, pool_format(line->pool, line->error, "--%s", row->name));
    if (value)
        add_word(line, value);
}

static void repeat_option(struct command_line *line, const struct option_row *row,
                          const struct fatbin_options *options) {
    if (row->kind == OPTION_FLAG && options->flags & row->flag) {
        add_option(line, row, NULL);
    } else if (row->kind == OPTION_TEXT && option_text(row, options)) {
        add_option(line, row, option_text(row, options));
    } else if (row->kind == OPTION_TEXTS) {
        for (const char *const *text = option_texts(row, options); *text; text++)
            add_option(line, row, *text);
    } else if (row->kind == OPTION_DRIVER && options->oldest_driver) {
        add_option(line, row, NULL);
        add_word(line, pool_format(line->pool, line->error, "%u", options->oldest_driver));
    }
}

static const char *const *spell(struct pool *pool, const char *gpus, const string_list *paths,
                                const struct fatbin_options *options, struct error *error) {
    struct command_line line = {pool, error, .failed = false};
    add_word(&line, "fatpatch");
    add_word(&line, "add-arch");
    add_word(&line, gpus);
    FOR_EACH (path, paths)
        add_word(&line, pool_format(pool, error, "%s%s", **path == '-' ? "./" : "", *path));
    FOR_EACH_OPTION (row) {
        if (row->traits & (OPTION_SHAPES | OPTION_IS_REPEATED))
            repeat_option(&line, row, options);
    }
    if (line.failed || !VECTOR_PUSH(pool, error, &line.words, NULL))
        return NULL;
    return line.words.items;
}

static bool holds_image(const struct input *input) {
    FOR_EACH (node, &input->binaries) {
        if (node_file_system(*node))
            return true;
    }
    return false;
}

const char *const *advice_command(struct input *input, const char *gpus, uint64_t flags,
                                  unsigned driver, struct error *error) {
    struct fatbin_options options = input->tree->options;
    const char *root = NULL;
    options.flags |= flags;
    options.oldest_driver = driver ? driver : options.oldest_driver;
    if (input->source.parent)
        options.output = input->source.output_dir;
    if (options.flags & FATBIN_SIDECAR_ONLY)
        options.flags &= ~(uint64_t)FATBIN_SIDECAR;
    if (!(options.flags & (FATBIN_SIDECAR | FATBIN_SIDECAR_ONLY))) {
        options.sidecar_dir = NULL;
    } else if (!options.sidecar_dir && !holds_image(input)) {
        if (!input_find_store_root(input, &root, error))
            return NULL;
        options.sidecar_dir = root ? NULL : SIDECAR_DIRECTORY;
    }
    return spell(&input->pool, gpus, &(string_list){&input->source.path, 1, 1}, &options, error);
}

static bool add_step(struct input *input, const char *purpose, uint64_t flags,
                     struct error *error) {
    const char *const *words = advice_command(input, input->tree->target_names, flags, 0, error);
    return words && input_add_step(input, purpose, words, error);
}

/* A report names one reason for each module, and the step must hide no risk. */
static bool note_hidden_risks(const struct gpu_file *file, struct error *error) {
    reason_set hidden = 0;
    struct decisions cursor = {.file = file};
    for (struct decision decision; decisions_next(&cursor, &decision);) {
        if (decision.matters && cure_of(&decision).consents &&
            decision.patch_blockers & reason_bit(decision.reason))
            hidden |= decision.compile_blockers;
    }
    for (enum fatbin_reason reason = 0; fatbin_reason_info(reason); reason++) {
        const struct fatbin_reason_info *info = fatbin_reason_info(reason);
        if (!(hidden & reason_bit(reason)))
            continue;
        const char *note =
            pool_format(&file->node->input->pool, error, "beside its signature, it has %s. %s",
                        info->explanation, info->remedy);
        if (!node_add_note(file->node, note, error))
            return false;
    }
    return true;
}

static bool add_risky_step(struct input *input, uint64_t flags, struct error *error) {
    FOR_EACH (node, &input->binaries) {
        if (!note_hidden_risks(gpu_file_of(*node), error))
            return false;
    }
    return add_step(input, "if you accept the risk above", flags, error);
}

static bool would_gain_if_named(struct node *top) {
    FOR_EACH_NODE (node, top) {
        const struct gpu_file *file = gpu_file_of(node);
        if (!file || gpu_file_is_left_out(file))
            continue;
        struct decisions cursor = {.file = file};
        for (struct decision decision; decisions_next(&cursor, &decision);) {
            if (decision.job && !decision.route &&
                decision.patch_blockers == reason_bit(FATBIN_REASON_OUTSIDE))
                return true;
        }
    }
    return false;
}

static bool add_steps_for_outside_files(struct input *input, struct error *error) {
    string_list paths = {0};
    bool is_recorded = false;
    FOR_EACH (each, &input->root.children) {
        struct node *file = *each;
        if (!file->obstacle.present || !would_gain_if_named(file))
            continue;
        /* A record lists a link, but not what an editable install leads to. */
        is_recorded |= input->root.members.count && !path_root_length(file->name);
        if (!VECTOR_PUSH(&input->pool, error, &paths, file->location))
            return false;
    }
    if (!paths.count)
        return true;
    struct fatbin_options options = input->tree->options;
    options.output = options.sidecar_dir = NULL;
    options.flags &= ~(uint64_t)FATBIN_COPY_UNCHANGED;
    const char *const *words =
        spell(&input->pool, input->tree->target_names, &paths, &options, error);
    if (!words || !input_add_step(input, "to patch the files outside it, for all who share them",
                                  words, error))
        return false;
    return !is_recorded || add_step(input, "after that, to make its records true", 0, error);
}

bool advice_add_steps(struct input *input, const struct policy *policy, struct error *error) {
    struct advice advice = advice_for(input, ALL_GPUS);
    bool has_run = policy->aim == AIM_ADD;
    bool has_used_store = policy_asks_for_store(policy) || input->sidecar;
    if (advice.has_safe && !has_run &&
        !add_step(input, "to compile what can be", advice.safe_flags, error))
        return false;
    if (advice.has_safe && has_run && advice.safe_flags && !has_used_store &&
        !add_step(input, "to serve the rest from a sidecar store", advice.safe_flags, error))
        return false;
    if (advice.nvidia_flags && !add_step(input, PURPOSE_FOR_NVIDIAS, advice.nvidia_flags, error))
        return false;
    if (advice.risky_flags && !add_risky_step(input, advice.risky_flags, error))
        return false;
    return add_steps_for_outside_files(input, error);
}
