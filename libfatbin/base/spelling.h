/* Finds the known word that a mistyped one most resembles. It stands alone, because the command
 * line needs it too and it has no place in the public header. */
#ifndef BASE_SPELLING_H
#define BASE_SPELLING_H

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum {
    SPELLING_LIMIT = 40
};

/* Set `typed`, offer each known word, and put `question` into the message. */
struct spelling {
    const char *typed;
    size_t score;
    char question[SPELLING_LIMIT + 24]; /* " (did you mean 'WORD'?)", or empty. */
};

static inline size_t spelling_least(size_t a, size_t b) {
    return a < b ? a : b;
}

/* How many letters must be added, dropped, changed or swapped with their neighbour. */
static inline size_t spelling_edits(const char *a, const char *b) {
    size_t edits[SPELLING_LIMIT][SPELLING_LIMIT] = {{0}};
    size_t rows = strlen(a);
    size_t columns = strlen(b);
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            size_t least = i + j;
            if (i && j)
                least = spelling_least(spelling_least(edits[i - 1][j], edits[i][j - 1]) + 1,
                                       edits[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                least = spelling_least(least, edits[i - 2][j - 2] + 1);
            edits[i][j] = least;
        }
    }
    return edits[rows][columns];
}

/* `prefix` is shown before the word, but not compared. */
static inline void spelling_offer(struct spelling *spelling, const char *prefix, const char *word) {
    const char *typed = spelling->typed;
    size_t shorter = spelling_least(strlen(typed), strlen(word));
    if (strlen(typed) >= SPELLING_LIMIT || strlen(word) >= SPELLING_LIMIT)
        return;
    size_t distance = spelling_edits(typed, word);
    bool is_slip = distance * 3 <= shorter;
    bool is_part = shorter >= 3 && (strstr(typed, word) || strstr(word, typed));
    size_t score = (is_slip ? 2 : 1) * (size_t)SPELLING_LIMIT - distance;
    if ((!is_slip && !is_part) || score < spelling->score)
        return;
    /* A part of several words, such as "rtx", points at none of them. */
    if (score > spelling->score)
        snprintf(spelling->question, sizeof spelling->question, " (did you mean '%s%s'?)", prefix,
                 word);
    else if (!is_slip)
        spelling->question[0] = 0;
    spelling->score = score;
}

#endif
