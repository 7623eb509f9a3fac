#include "progress.h"

#include "console.h"
#include "platform.h"

#include <string.h>

#define BAR_INTERVAL_SECONDS 0.1
#define LOG_INTERVAL_SECONDS 30.0

void progress_clear(struct progress *progress) {
    if (progress->bar_shown)
        platform_redraw(stderr, "", 0);
    progress->bar_shown = false;
}

/* One line, never wider than the terminal, or it could not be redrawn. */
static void draw(struct progress *progress, int columns, const char *line) {
    platform_redraw(stderr, line, columns - 1);
    progress->bar_shown = true;
}

static void show_compiling(struct progress *progress, const struct fatbin_progress *state,
                           int columns) {
    double now = platform_seconds();
    if (progress->compiling &&
        now - progress->last_shown < (columns ? BAR_INTERVAL_SECONDS : LOG_INTERVAL_SECONDS))
        return;
    progress->compiling = true;
    progress->last_shown = now;

    char bar[] = "............";
    for (size_t i = 0; bar[i] && (double)i + 0.5 < state->fraction * (sizeof bar - 1); i++)
        bar[i] = '#';
    const char *slash = state->path ? strrchr(state->path, '/') : NULL;
    const char *name = slash ? slash + 1 : state->path;
    char shown[80] = "";
    for (size_t i = 0; name && name[i] && i < sizeof shown - 1; i++)
        shown[i] = (char)(name[i] >= ' ' && name[i] <= '~' ? name[i] : '?');
    char line[300];
    snprintf(line, sizeof line, "compiling%s%s%s %3.0f%%  %s of %s done, about %s left%s%s",
             columns ? " [" : ":", columns ? bar : "", columns ? "]" : "", state->fraction * 100,
             figure_count(state->done).text, figure_count(state->total).text,
             figure_duration(state->seconds_left).text, name ? ": " : "", shown);
    if (columns)
        draw(progress, columns, line);
    else if (state->done < state->total)
        console_note(line);
}

static void print_json_text(const char *text) {
    fputs(text ? "\"" : "null", stderr);
    for (size_t length; text && *text; text += length ? length : 1) {
        if ((length = utf8_printable_length(text)))
            fprintf(stderr, "%s%.*s", *text == '"' || *text == '\\' ? "\\" : "", (int)length, text);
        else
            fprintf(stderr, "\\u%04X", *text & 0x80 ? 0xFFFDu : (unsigned)*text);
    }
    fputs(text ? "\"" : "", stderr);
}

static void print_json(struct progress *progress, const struct fatbin_progress *state) {
    static const char *const phases[] = {"reading", "compiling", "writing"};
    double now = platform_seconds();
    if (state->phase == FATBIN_PHASE_COMPILING && state->done < state->total &&
        progress->compiling && now - progress->last_shown < BAR_INTERVAL_SECONDS)
        return;
    progress->compiling = state->phase == FATBIN_PHASE_COMPILING;
    progress->last_shown = now;
    fprintf(
        stderr,
        "{\"phase\": \"%s\", \"done\": %zu, \"total\": %zu, \"fraction\": %.4f, \"seconds_left\": ",
        phases[state->phase], state->done, state->total, state->fraction);
    if (state->seconds_left < 0)
        fputs("null, \"path\": ", stderr);
    else
        fprintf(stderr, "%.1f, \"path\": ", state->seconds_left);
    print_json_text(state->path);
    fputs("}\n", stderr);
    fflush(stderr);
}

static void show_progress(void *context, const struct fatbin_progress *state) {
    struct progress *progress = context;
    if (progress->is_json) {
        print_json(progress, state);
        return;
    }
    int columns = platform_columns(stderr);
    if (progress->verbosity < 0)
        return;
    if (state->phase == FATBIN_PHASE_COMPILING) {
        show_compiling(progress, state, columns);
        return;
    }
    const char *verb = state->phase == FATBIN_PHASE_READING ? "reading" : "writing and verifying";
    char line[4200];
    /* In a log, packing a large package would be minutes of silence after the compile's lines. */
    bool logged = !columns && state->phase == FATBIN_PHASE_WRITING &&
                  (progress->compiling || state->total > 1);
    if (progress->verbosity > 0 || logged) {
        progress_clear(progress);
        snprintf(line, sizeof line, "%s %s", verb, state->path);
        console_note(line);
    } else if (columns) {
        snprintf(line, sizeof line, "%s %zu of %zu", verb, state->done + 1, state->total);
        draw(progress, columns, line);
    }
}

static void show_message(void *context, enum fatbin_message_level level, const char *text) {
    struct progress *progress = context;
    if (level == FATBIN_MESSAGE_DETAIL && progress->verbosity <= 0)
        return;
    if (level == FATBIN_MESSAGE_NOTICE && (progress->verbosity < 0 || progress->is_json))
        return;
    if (progress->is_json && level == FATBIN_MESSAGE_WARNING) {
        fputs("{\"warning\": ", stderr);
        print_json_text(text);
        fputs("}\n", stderr);
        return;
    }
    progress_clear(progress);
    (level == FATBIN_MESSAGE_WARNING ? console_warning : console_note)(text);
}

static bool is_cancelled(void *context) {
    (void)context;
    return platform_interrupted();
}

struct fatbin_callbacks progress_callbacks(struct progress *progress) {
    return (struct fatbin_callbacks){progress, show_progress, show_message, is_cancelled};
}
