#include "findings.h"

#include "cli.h"
#include "console.h"
#include "inputs.h"
#include "steps.h"

#include <string.h>

enum {
    EVIDENCE_SHOWN = 6,
};

static const char *label_of(const struct fatbin_finding *finding) {
    static const char *const labels[] = {"fault", "will fail", "may fail", "will be slow"};
    if (finding->is_ignored)
        return "ignored";
    return finding->is_fault ? labels[finding->effect] : "note";
}

static void print_label(const struct fatbin_finding *finding) {
    console_coloured(stdout, finding->is_fault ? COLOUR_RED : COLOUR_YELLOW, label_of(finding));
    printf(" (%s%s%s)", finding->name, finding->target ? ", " : "",
           finding->target ? finding->target : "");
}

static void print_in_full(const struct fatbin_finding *finding, size_t evidence_limit) {
    fputs("\n  ", stdout);
    print_label(finding);
    putchar('\n');
    console_paragraph("    ", finding->summary);
    if (finding->symptom)
        console_paragraph("    You may have seen: ", finding->symptom);
    size_t shown =
        finding->evidence_count <= evidence_limit + 1 ? finding->evidence_count : evidence_limit;
    for (size_t i = 0; i < shown; i++)
        console_line("    - ", finding->evidence[i]);
    if (shown < finding->evidence_count)
        printf("    - and %zu more, which -v shows\n", finding->evidence_count - shown);
    if (finding->remedy)
        console_paragraph("    Remedy: ", finding->remedy);
    for (size_t i = 0; i < finding->step_count; i++) {
        const struct fatbin_step *step = finding->steps[i];
        printf("    next, %s%s:\n", step->for_cmd ? "in the environment's Windows prompt, " : "",
               step->purpose);
        step_print(step, "      ", false);
    }
}

void finding_print(const struct fatbin_finding *finding, int verbosity) {
    print_in_full(finding, verbosity > 0 ? finding->evidence_count : EVIDENCE_SHOWN);
}

/* How much of a finding a brief report shows. Each is made of whole sentences. */
enum form {
    FORM_NAME,
    FORM_SENTENCE,
    FORM_CURE,     /* With its remedy and its commands too. */
    FORM_EVIDENCE, /* With what the user may have seen, and the first evidence too. */
};

struct brief {
    char label[96];
    char sentence[1024];
};

static struct brief brief_of(const struct fatbin_finding *finding) {
    struct brief brief;
    const char *stop = strstr(finding->summary, ". ");
    size_t length = stop ? (size_t)(stop - finding->summary) + 1 : strlen(finding->summary);
    snprintf(brief.label, sizeof brief.label, "  %s (%s%s%s): ", label_of(finding), finding->name,
             finding->target ? ", " : "", finding->target ? finding->target : "");
    snprintf(brief.sentence, sizeof brief.sentence, "%.*s", (int)length, finding->summary);
    return brief;
}

#define SYMPTOM_LABEL "    You may have seen: "
#define REMEDY_LABEL "    Remedy: "

static size_t measure(const struct fatbin_finding *finding, enum form form) {
    struct brief brief = brief_of(finding);
    size_t lines = form >= FORM_SENTENCE ? console_measure(brief.label, brief.sentence) : 0;
    if (form >= FORM_CURE && finding->remedy)
        lines += console_measure(REMEDY_LABEL, finding->remedy);
    for (size_t i = 0; form >= FORM_CURE && i < finding->step_count; i++)
        lines += step_measure(finding->steps[i]);
    if (form >= FORM_EVIDENCE)
        lines += (finding->symptom ? console_measure(SYMPTOM_LABEL, finding->symptom) : 0) +
                 (finding->evidence_count > 0);
    return lines;
}

static void print_in_form(const struct fatbin_finding *finding, enum form form) {
    struct brief brief = brief_of(finding);
    console_paragraph(brief.label, brief.sentence);
    if (form >= FORM_EVIDENCE && finding->symptom)
        console_paragraph(SYMPTOM_LABEL, finding->symptom);
    if (form >= FORM_EVIDENCE && finding->evidence_count)
        console_line("    - ", finding->evidence[0]);
    if (form >= FORM_CURE && finding->remedy)
        console_paragraph(REMEDY_LABEL, finding->remedy);
    for (size_t i = 0; form >= FORM_CURE && i < finding->step_count; i++)
        step_print(finding->steps[i], "      ", true);
}

enum {
    BRIEF_LIMIT = 32
};

struct screen {
    const struct fatbin_finding *const *findings;
    size_t count;
    enum form forms[BRIEF_LIMIT];
    size_t room;
};

/* A fault with a command comes before one that only another framework would cure. */
enum urgency {
    URGENCY_CURABLE,
    URGENCY_FAULT,
    URGENCY_NOTE,
};

static enum urgency urgency_of(const struct fatbin_finding *finding) {
    if (!finding->is_fault)
        return URGENCY_NOTE;
    return finding->step_count ? URGENCY_CURABLE : URGENCY_FAULT;
}

static void widen(struct screen *screen, enum urgency urgency, enum form form) {
    for (size_t i = 0; i < screen->count; i++) {
        const struct fatbin_finding *finding = screen->findings[i];
        if (urgency_of(finding) != urgency || screen->forms[i] != form - 1 || finding->is_ignored)
            continue;
        size_t more = measure(finding, form) - measure(finding, screen->forms[i]);
        if (more > screen->room)
            continue;
        screen->room -= more;
        screen->forms[i] = form;
    }
}

void findings_print_within(const struct fatbin_finding *const *findings, size_t count,
                           size_t lines) {
    static const struct {
        enum urgency urgency;
        enum form form;
    } turns[] = {
        {URGENCY_CURABLE, FORM_SENTENCE}, {URGENCY_FAULT, FORM_SENTENCE},
        {URGENCY_CURABLE, FORM_CURE},     {URGENCY_FAULT, FORM_CURE},
        {URGENCY_NOTE, FORM_SENTENCE},    {URGENCY_CURABLE, FORM_EVIDENCE},
        {URGENCY_FAULT, FORM_EVIDENCE},   {URGENCY_NOTE, FORM_CURE},
    };
    struct screen screen = {findings, count < BRIEF_LIMIT ? count : BRIEF_LIMIT,
                            .room = lines ? lines - 1 : 0};
    for (size_t i = 0; i < COUNT_OF(turns); i++)
        widen(&screen, turns[i].urgency, turns[i].form);
    for (size_t i = 0; i < screen.count; i++) {
        if (screen.forms[i])
            print_in_form(findings[i], screen.forms[i]);
    }
    const char *separator = "  also: ";
    for (size_t i = 0; i < count; i++) {
        if (i < screen.count && screen.forms[i])
            continue;
        printf("%s%s", separator, findings[i]->name);
        separator = ", ";
    }
    if (count)
        puts(separator[0] == ',' ? "; -v explains each finding"
                                 : "  -v explains each finding in full");
}

size_t findings_print_sentences(const struct fatbin_finding *const *findings, size_t count,
                                size_t lines) {
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        size_t more = measure(findings[i], FORM_SENTENCE);
        if (used + more + (i + 1 < count) > lines) {
            printf("  and %zu more\n", count - i);
            return used + 1;
        }
        print_in_form(findings[i], FORM_SENTENCE);
        used += more;
    }
    return used;
}

static void print_briefly(const struct fatbin_input *input, size_t count) {
    size_t used = 1 + input_print_notes(input, BRIEF_NOTES) + input_measure_steps(input);
    findings_print_within(input->findings, count, SCREEN_LINES - used);
}

static void print_findings(const struct fatbin_input *input, bool faults, int verbosity) {
    for (size_t i = 0; i < input->finding_count; i++) {
        if (input->findings[i]->is_fault == faults)
            finding_print(input->findings[i], verbosity);
    }
}

static void print_inputs(const struct fatbin_report *report, const char *all_clear, int verbosity,
                         bool briefly) {
    for (size_t i = 0; report->status == FATBIN_OK && i < report->input_count; i++) {
        const struct fatbin_input *input = report->inputs[i];
        size_t faults = input_count_faults(input);
        if (input->status != FATBIN_OK || input->action == FATBIN_DUPLICATE ||
            (verbosity < 0 && !input->has_finding))
            continue;
        char verdict[48];
        snprintf(verdict, sizeof verdict, "%zu fault%s", faults, plural(faults));
        console_heading(input->path,
                        faults              ? COLOUR_RED
                        : input->incomplete ? COLOUR_YELLOW
                                            : COLOUR_GREEN,
                        faults              ? verdict
                        : input->incomplete ? NOT_ALL_EXAMINED
                                            : all_clear);
        putchar('\n');
        if (briefly) {
            print_briefly(input, verbosity < 0 ? faults : input->finding_count);
        } else {
            input_print_notes(input, SIZE_MAX);
            print_findings(input, true, verbosity);
        }
        if (!briefly && verbosity >= 0)
            print_findings(input, false, verbosity);
        input_print_steps(input);
    }
}

void findings_print(const struct fatbin_report *report, const char *all_clear, int verbosity) {
    print_inputs(report, all_clear, verbosity, false);
}

void findings_print_briefly(const struct fatbin_report *report, const char *all_clear,
                            int verbosity) {
    print_inputs(report, all_clear, verbosity, verbosity <= 0);
}
