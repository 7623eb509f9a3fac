#include "fatbin/products.h"

#include "base/text.h"

/* A name has every word of a model, which hyphens join here. It may add the words of the line,
 * the family and `extras`. A model in two rows is ambiguous until such a word decides.
 *
 * From developer.nvidia.com/cuda-gpus and /cuda-legacy-gpus, the README of NVIDIA's
 * open-gpu-kernel-modules, and pci.ids. Where NVIDIA's list disagrees with the chip that pci.ids
 * gives, as for the 910M and the Quadro M620, the chip counts. Rubin's number is from
 * github.com/NVIDIA/TensorRT-LLM/pull/17336. Fermi has only the names that Kepler shares. Rare
 * boards with another chip under a common name, such as a Kepler GT 1030, are left out. */
static const struct product_line {
    unsigned gpu;
    const char *family;
    const char *line;
    const char *models;
} lines[] = {
    {20, "Fermi", "", ""},
    {21, "Fermi", "GT", "630 640 640M-LE 705 710M 720M 730 810M 820M"},
    {30, "Kepler", "", "K8 K10 GRID-K1 GRID-K2 K340 K520 NVS-510 Quadro-410"},
    {30, "Kepler", "GT",
     "630 640 640M 640M-LE 645M 650M 730 730M 740 740M 745M 750M 755M 810M 820M"},
    {30, "Kepler", "GTX",
     "645 650 660 660M 670 670MX 675MX 680 680M 680MX 690 760 760M 765M 770 770M 775M 780M 860M "
     "870M 880M"},
    {30, "Kepler", "Quadro",
     "K420 K500M K600 K1000M K1100M K2000 K2000D K2000M K2100M K3000M K3100M K4000 K4000M K4100M "
     "K4200 K4200M K5000 K5000M K5100M K5200M K6000M"},
    {32, "Kepler", "", "TK1 Tegra-K1"},
    {35, "Kepler", "",
     "K20 K20c K20m K20s K20X K20Xm K40 K40c K40d K40m K40s K40st K40t GTX-TITAN"},
    {35, "Kepler", "GT", "630 635 640 705 710 710M 720 720M 730 730M 735M 740M 825M 910M 920M"},
    {35, "Kepler", "GTX", "780 TITAN-Black TITAN-Z"},
    {35, "Kepler", "Quadro", "K510M K610M K5200 K6000"},
    {37, "Kepler", "", "K80"},
    {50, "Maxwell", "", "M10 MX110 MX130 NVS-810"},
    {50, "Maxwell", "GT", "830M 840M 845M 920MX 930M 930MX 940M 940MX 945M"},
    {50, "Maxwell", "GTX", "745 750 850M 860M 950M 950-Mobile 960M 960-Mobile"},
    {50, "Maxwell", "Quadro",
     "K620 K620M K1200 K2200 K2200M M500M M520 M600M M620 M1000M M1200 M2000M M2000-Laptop "
     "M2000-Mobile"},
    {52, "Maxwell", "", "M4 M6 M40 M60"},
    {52, "Maxwell", "GTX", "950 960 965M 970 970M 980 980M TITAN-X"},
    {52, "Maxwell", "Quadro", "M2000 M2200 M3000M M4000 M4000M M5000 M5000M M5500 M5500M M6000"},
    {53, "Maxwell", "", "TX1 Tegra-X1 Jetson-Nano"},
    {60, "Pascal", "", "P100"},
    {60, "Pascal", "Quadro", "GP100"},
    {61, "Pascal", "",
     "P4 P6 P10 P40 MX150 MX230 MX250 MX330 MX350 TITAN-X P102-100 P104-100 P106-090 P106-100"},
    {61, "Pascal", "GT", "1010 1030"},
    {61, "Pascal", "GTX", "1050 1060 1070 1080 TITAN-Xp 10-series"},
    {61, "Pascal", "Quadro",
     "P400 P500 P520 P600 P620 P1000 P2000 P2200 P3000 P3200 P4000 P4200 P5000 P5200 P6000"},
    {62, "Pascal", "", "TX2 TX2i Tegra-X2"},
    {70, "Volta", "", "V100 V100S TITAN-V"},
    {70, "Volta", "Quadro", "GV100"},
    {72, "Volta", "", "Xavier"},
    {75, "Turing", "", "T4 T4G T10 T40 MX450 MX550 TITAN-RTX"},
    {75, "Turing", "CMP", "30HX 40HX 50HX"},
    {75, "Turing", "GTX", "1630 1650 1660 16-series"},
    {75, "Turing", "RTX", "2060 2060S 2070 2070S 2080 2080S 20-series"},
    /* Without "RTX", a Quadro 6000 is a Fermi. */
    {75, "Turing", "Quadro",
     "RTX-3000 RTX-4000 RTX-5000 RTX-6000 RTX-8000 T400 T400E T500 T550 T600 T1000 T1200 T2000"},
    {80, "Ampere", "", "A30 A30X A100 A100D A100X A800 AX800 PG506-232 PG509-210"},
    {80, "Ampere", "CMP", "170HX"},
    {86, "Ampere", "", "A2 A10 A10G A10M A16 A40 MX570 MX570A"},
    {86, "Ampere", "CMP", "70HX 90HX"},
    {86, "Ampere", "RTX",
     "2050 3050 3060 3070 3080 3090 A400 A500 A1000 A2000 A3000 A4000 A4000H A4500 A5000 A5500 "
     "A6000 30-series"},
    {86, "Ampere", "Quadro RTX", "A2000 A3000 A4000 A4500 A5000 A5500 A6000"},
    {87, "Ampere", "Nano", "Orin"},
    {88, "Ampere", "", ""},
    {89, "Ada", "", "L2 L4 L20 L40 L40G L40S"},
    {89, "Ada", "RTX",
     "3050A 4050 4060 4070 4070S 4080 4080S 4090 4090D 500 1000 2000 2000E 3000 3500 4000 4500 "
     "5000 5880 6000 40-series"},
    {90, "Hopper", "", "H20 H100 H100L H200 H800 H800L"},
    {90, "Hopper", "Grace", "GH200"},
    {100, "Blackwell", "", "B100 B200"},
    {100, "Blackwell", "Grace", "GB200"},
    {101, "Blackwell", "", ""}, /* Thor, before CUDA 13. */
    {103, "Blackwell", "Ultra", "B300 GB300"},
    {107, "Rubin", "Vera", "Rubin R200 VR200"},
    {110, "Blackwell", "", "Thor"},
    {110, "Blackwell", "Thor", "T4000 T5000"},
    {120, "Blackwell", "RTX", "5050 5060 5070 5080 5090 5090D 5090D-v2 50-series"},
    {120, "Blackwell", "RTX PRO", "500 1000 2000 3000 4000 4500 5000 6000 6000D"},
    {121, "Blackwell", "", "DGX-Spark"},
    {121, "Blackwell", "Spark", "GB10"},
};

/* Words that do not change the architecture. '#' is a number, and '-' a hyphen or an underscore. */
static const char extras[] =
    /* Brands and editions. */
    "nvidia geforce tesla grid jetson tegra drive agx nx dgx hgx nvgpu gpu ti super boost oem lhr "
    "laptop mobile embedded with maxq design generation gen lovelace edition founders workstation "
    "server dc sff active tensor core superchip developer kit "
    /* Boards and memory. */
    "pcie sxm sxm# nvl nvl# nvlink dgxs fhhl cnx ls lc ac pg#-# hbm# hbm#e 3e #gb #g "
    "-12 -16 -24 -32 -40 -48 -80 -94 -96 -141 "
    /* Parts of a GPU: MIG's and vGPU's. */
    "mig #g.#gb #c.#g.#gb -#q -#c -#b -#a -#-#c";

/* A name in lower case, without the marks that people put between words. */
struct letters {
    size_t count;
    char text[PRODUCT_NAME_LIMIT + 1];
    char mark_before[PRODUCT_NAME_LIMIT + 1];
};

/* The brackets and the space of an East Asian keyboard. Each has three bytes. */
static bool starts_with_wide_mark(struct bytes text) {
    return text_take(&text, "\uFF08") || text_take(&text, "\uFF09") || text_take(&text, "\u3000");
}

static struct letters letters_of(struct bytes name) {
    struct letters letters = {0};
    for (size_t i = 0; name.size <= PRODUCT_NAME_LIMIT && i < name.size; i++) {
        if (starts_with_wide_mark(bytes_from(name, i))) {
            letters.mark_before[letters.count] = ' ';
            i += 2;
        } else if (is_one_of(name.data[i], WHITE_SPACE "()_-")) {
            letters.mark_before[letters.count] = is_one_of(name.data[i], "_-") ? '-' : ' ';
        } else {
            letters.text[letters.count++] = to_lower(name.data[i]);
        }
    }
    return letters;
}

static bool continues_number(const struct letters *name, size_t at) {
    return is_digit(name->text[at]) && !name->mark_before[at];
}

/* Where the word ends if it stands at `start`, or else 0. */
static size_t word_end(const struct letters *name, size_t start, struct bytes word) {
    size_t at = start;
    for (size_t i = 0; i < word.size; i++) {
        if (word.data[i] == '-') {
            if (name->mark_before[at] != '-')
                return 0;
        } else if (word.data[i] == '#') {
            /* The 80 of "SXM 80" is not the board's. */
            if (!is_digit(name->text[at]) || (at > start && name->mark_before[at] == ' '))
                return 0;
            for (at++; continues_number(name, at);)
                at++;
        } else if (name->text[at++] != to_lower(word.data[i])) {
            return 0;
        }
    }
    return is_digit(name->text[at - 1]) && continues_number(name, at) ? 0 : at;
}

/* Whether the name can be cut into the product's words. Every cut is tried, since "v100sxm2"
 * begins like "v100s". */
/* For each place in a name, the sets of the model's one or two words with which it is reached. */
struct reached {
    bool with[PRODUCT_NAME_LIMIT + 1][4];
};

static void take_next_word(struct reached *reached, const struct letters *name, size_t at,
                           unsigned seen, const struct product_line *line, struct bytes model) {
    const struct bytes others[] = {bytes_of_text(line->line), bytes_of_text(line->family),
                                   bytes_of(extras, sizeof extras - 1)};
    struct bytes word;
    for (struct bytes rest = model; text_take_word(&rest, "-", &word);) {
        size_t end = word_end(name, at, word);
        reached->with[end][seen | (word.data == model.data ? 1 : 2)] |= end > 0;
    }
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        for (struct bytes rest = others[i]; text_take_word(&rest, " ", &word);) {
            size_t end = word_end(name, at, word);
            reached->with[end][seen] |= end > 0;
        }
    }
}

static bool fits(const struct letters *name, const struct product_line *line, struct bytes model) {
    struct reached reached = {{{true}}};
    unsigned all = text_contains(model, "-") ? 3 : 1;
    for (size_t at = 0; at < name->count; at++) {
        for (unsigned seen = 0; seen <= all; seen++) {
            if (reached.with[at][seen])
                take_next_word(&reached, name, at, seen, line, model);
        }
    }
    return reached.with[name->count][all];
}

/* A quick test that passes over nearly every model. */
static bool mentions(const struct letters *name, struct bytes model) {
    struct bytes first = model;
    text_take_word(&model, "-", &first);
    for (size_t at = 0; at < name->count; at++) {
        if (word_end(name, at, first))
            return true;
    }
    return false;
}

struct product_match product_find(struct bytes name) {
    struct letters letters = letters_of(name);
    struct product_match match = {0};
    for (const struct product_line *line = lines; line < lines + COUNT_OF(lines); line++) {
        struct bytes model;
        for (struct bytes rest = bytes_of_text(line->models); text_take_word(&rest, " ", &model);) {
            if (match.count == COUNT_OF(match.candidates) ||
                (match.count && match.candidates[match.count - 1].gpu == line->gpu) ||
                !mentions(&letters, model) || !fits(&letters, line, model))
                continue;
            char *title = match.candidates[match.count].title;
            snprintf(title, sizeof match.candidates->title, "%s%s%.*s (%s)", line->line,
                     line->line[0] ? " " : "", TEXT_ARGUMENT(model), line->family);
            for (char *hyphen = title; (hyphen = strchr(hyphen, '-'));)
                *hyphen = ' ';
            match.candidates[match.count++].gpu = line->gpu;
        }
    }
    return match;
}

/* Offers only a name that would be accepted, with the family where it needs that. */
static void offer(struct spelling *spelling, const char *line, struct bytes model,
                  const char *family) {
    char name[PRODUCT_NAME_LIMIT];
    snprintf(name, sizeof name, "%s%.*s", line, TEXT_ARGUMENT(model));
    struct spelling trial = {.typed = spelling->typed};
    spelling_offer(&trial, "", letters_of(bytes_of_text(name)).text);
    if (!trial.score)
        return;
    if (product_find(bytes_of_text(name)).count > 1)
        snprintf(name, sizeof name, "%s%.*s%s", line, TEXT_ARGUMENT(model), family);
    if (product_find(bytes_of_text(name)).count == 1)
        spelling_offer(spelling, "", letters_of(bytes_of_text(name)).text);
}

/* Without the commonest extras, which would count as slips. */
static const char *trim_extras(char *name) {
    static const char *const brands[] = {"nvidia", "geforce", "tesla", "jetson", "agx"};
    static const char *const editions[] = {"gpu", "laptop", "super", "ti"};
    for (size_t i = 0; i < COUNT_OF(brands); i++) {
        if (strncmp(name, brands[i], strlen(brands[i])) == 0)
            name += strlen(brands[i]);
    }
    for (size_t i = 0; i < COUNT_OF(editions); i++) {
        if (text_ends_with(name, editions[i]))
            name[strlen(name) - strlen(editions[i])] = 0;
    }
    return name;
}

struct spelling product_suggest(struct bytes name, const char *other) {
    struct letters letters = letters_of(name);
    struct spelling spelling = {.typed = trim_extras(letters.text)};
    spelling_offer(&spelling, "", other);
    for (const struct product_line *line = lines; line < lines + COUNT_OF(lines); line++) {
        struct bytes model;
        for (struct bytes rest = bytes_of_text(line->models); text_take_word(&rest, " ", &model);) {
            if (line->line[0])
                offer(&spelling, line->line, model, line->family);
            if (is_letter(model.data[0]))
                offer(&spelling, "", model, line->family);
        }
        char number[SPELLING_LIMIT];
        snprintf(number, sizeof number, "sm%u", line->gpu);
        if (line == lines || line[-1].gpu != line->gpu)
            spelling_offer(&spelling, "", number);
    }
    spelling.typed = NULL;
    return spelling;
}

bool arch_is_known(unsigned gpu) {
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        if (lines[i].gpu == gpu)
            return true;
    }
    return false;
}
