#include "compile/choice.h"

#include "compile/linkers.h"
#include "compile/search.h"

static bool knows_target(const struct ptxas *ptxas, struct arch target) {
    FOR_EACH (known, &ptxas->targets) {
        if (arch_compare(*known, target) == 0)
            return true;
    }
    return false;
}

static bool can_compile(const struct ptxas *ptxas, struct demand demand) {
    return knows_target(ptxas, demand.target) && ptxas->newest_ptx >= demand.ptx_version &&
           demand_driver_loads(demand, ptxas->version);
}

static bool any_can_compile(const struct toolchains *toolchains, struct demand demand) {
    FOR_EACH (ptxas, &toolchains->found) {
        if (can_compile(ptxas, demand))
            return true;
    }
    return false;
}

static bool may_be_used(const struct toolchains *toolchains, const struct ptxas *ptxas,
                        struct demand demand) {
    if (!can_compile(ptxas, demand))
        return false;
    return toolchains->were_named ||
           (demand_linker_takes(demand, ptxas->version) && demand_trusts(demand, ptxas->version));
}

/* Without a driver to go by, an older major is better, since its output loads on more of them. */
static bool is_preferred(struct ptxas_version a, struct ptxas_version b, struct demand demand) {
    int faults_of_a = __builtin_popcount(faults_of_ptxas(a, demand.target));
    int faults_of_b = __builtin_popcount(faults_of_ptxas(b, demand.target));
    if (faults_of_a != faults_of_b)
        return faults_of_a < faults_of_b;
    if (a.major != b.major && !demand.driver)
        return a.major < b.major;
    return ptxas_version_compare(a, b) > 0;
}

static struct ptxas *best_found(const struct toolchains *toolchains, struct demand demand,
                                bool needs_linker) {
    struct ptxas *best = NULL;
    FOR_EACH (ptxas, &toolchains->found) {
        if (!may_be_used(toolchains, ptxas, demand) || (needs_linker && !ptxas->linker.program))
            continue;
        if (!best || is_preferred(ptxas->version, best->version, demand))
            best = ptxas;
    }
    return best;
}

static void add_install_command(struct buffer *text, const struct ptxas_wheel *wheel) {
    buffer_format(text, "pip install --upgrade --no-deps --target \"");
    search_add_releases_directory(text);
    buffer_format(text, "%s\" \"%s\"", wheel->name, wheel->requirement);
    if (wheel->linker && wheel->linker[0])
        buffer_format(text, " \"%s\"", wheel->linker);
}

static void explain_one(struct buffer *text, const struct ptxas *ptxas, struct demand demand) {
    unsigned lowest = UINT32_MAX;
    unsigned highest = 0;
    FOR_EACH (known, &ptxas->targets) {
        lowest = MIN(lowest, known->number);
        highest = MAX(highest, known->number);
    }
    buffer_format(text, "\n  %s (%s) ", ptxas->path, ptxas->version_text);
    if (!knows_target(ptxas, demand.target))
        buffer_format(text, "knows sm_%u to sm_%u, but not %s", lowest, highest,
                      arch_name(demand.target).text);
    else
        buffer_format(text, "makes code for driver %u or later, which driver %u would refuse",
                      driver_for_cuda(ptxas->version.major), demand.driver);
}

static bool fail_for_target(struct toolchains *toolchains, struct demand demand,
                            struct error *error) {
    struct buffer text = {.pool = &toolchains->pool, .error = error};
    struct buffer remedy = text;
    buffer_format(&text, "no ptxas can compile for %s.\n", arch_name(demand.target).text);
    if (toolchains->found.count || toolchains->unusable.count)
        buffer_format(&text, "Found:");
    else
        buffer_format(&text,
                      "None was found on PATH, in CUDA_HOME, CUDA_PATH or a toolkit's usual place, "
                      "or in the active environment; --ptxas names one elsewhere.");
    FOR_EACH (ptxas, &toolchains->found)
        explain_one(&text, ptxas, demand);
    FOR_EACH (why, &toolchains->unusable)
        buffer_format(&text, "\n  %s", *why);

    const struct ptxas_wheel *wheel = demand_wheel(demand);
    if (wheel) {
        buffer_format(&remedy, "Check the architecture, or install one:\n  ");
        add_install_command(&remedy, wheel);
    } else {
        buffer_format(&remedy, "Check the architecture and --driver.");
    }
    if (text.failed || remedy.failed)
        return false;
    return FAIL(error, FATBIN_ERROR_TOOLCHAIN, "%s", buffer_text(&text)) ||
           FAIL_ADVISING(error, "%s", buffer_text(&remedy));
}

/* For a module that no usable ptxas suits. */
static bool explain_choice(struct toolchains *toolchains, struct demand demand,
                           struct choice *choice, struct error *error) {
    if (!any_can_compile(toolchains, (struct demand){demand.target, .driver = demand.driver}))
        return fail_for_target(toolchains, demand, error);

    struct buffer text = {.pool = &toolchains->pool, .error = error};
    const struct ptxas *unlinked = best_found(toolchains, demand, false);
    const struct ptxas_wheel *wheel = toolchains->were_named ? NULL : demand_wheel(demand);
    enum fatbin_reason reason = FATBIN_REASON_NO_SOUND_PTXAS;
    if (unlinked) {
        reason = FATBIN_REASON_NO_LINKER;
        buffer_format(&text, "%s needs the nvlink or libnvJitLink of CUDA %u.%u beside it",
                      unlinked->path, unlinked->version.major, unlinked->version.minor);
    } else if (!any_can_compile(toolchains, demand)) {
        reason = FATBIN_REASON_PTX_TOO_NEW;
        buffer_format(&text, "PTX %u.%u", demand.ptx_version / 100, demand.ptx_version % 100);
    } else if (demand.is_relocatable) {
        struct release linker = demand_oldest_linker(demand);
        reason = FATBIN_REASON_LINKER_MAY_BE_OLDER;
        buffer_format(&text, "its linker may be as old as CUDA %u.%u", linker.major, linker.minor);
    } else if (!wheel) {
        const char *way_out = demand_way_out(demand);
        buffer_format(&text, "%s", way_out ? way_out : "--ptxas takes any release");
    }
    if (wheel) {
        buffer_format(&text, "%sto install one, run: ", text.content.count ? "; " : "");
        add_install_command(&text, wheel);
    }
    *choice = (struct choice){NULL, reason, buffer_text(&text)};
    return !text.failed;
}

bool ptxas_choose(struct toolchains *toolchains, struct demand demand, struct choice *choice,
                  struct error *error) {
    if (demand.links && !linkers_find(toolchains, error))
        return false;
    struct ptxas *ptxas = best_found(toolchains, demand, demand.links);
    if (!ptxas && !toolchains->were_named)
        toolchains->lacking |= wheel_bit(demand_wheel(demand));
    if (!ptxas)
        return explain_choice(toolchains, demand, choice, error);
    *choice = (struct choice){.ptxas = ptxas};
    if (faults_of_ptxas(ptxas->version, demand.target) & ~demand.avoided)
        ptxas->fault = ptxas_fault(ptxas->version, demand.target);
    return ptxas_adopt(ptxas, error);
}
