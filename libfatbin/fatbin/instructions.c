#include "fatbin/instructions.h"

#include "base/table.h"
#include "base/text.h"
#include "fatbin/payload.h"
#include "fatbin/ptx.h"

/* Only a target with a suffix has it, and a changed `.target` has none. */
#define TIED UINT32_MAX

enum {
    /* A module spells its millions of instructions in a few hundred ways. */
    REMEMBERED_WORDS = 4096,
    /* Most modules show their features within this much, and need not be unpacked whole. */
    FIRST_LOOK_SIZE = 128 * 1024,
};

/* An instruction needs the GPU if it has one of the opcodes, and one modifier from each list. A
 * missing list asks for nothing. The newest GPU comes first. The tests hold each row to what ptxas
 * accepts. */
static const struct rule {
    unsigned gpu;
    const char *opcodes;
    const char *modifiers[2];
} rules[] = {
    {TIED, "wgmma setmaxnreg tcgen05 tensormap", {0}},
    {TIED, "cvt", {"e2m1x2 e2m3x2 e3m2x2 ue8m0x2 rs"}},
    {TIED, "mma", {"block_scale kind::f8f6f4"}},

    {100, "clusterlaunchcontrol", {0}},
    {100, "add sub mul fma", {"f32x2"}},
    {100, "st", {"bulk"}},

    {90, "elect getctarank griddepcontrol mapa multimem stmatrix", {0}},
    {90, ".explicitcluster .maxclusterrank .reqnctapercluster", {0}},
    {90, "%clusterid %nclusterid %cluster_ctaid %cluster_nctaid", {0}},
    {90, "%cluster_ctarank %cluster_nctarank", {0}},
    {90, "atom barrier cvta fence ld mbarrier red st", {"cluster shared::cluster"}},
    {90, "cp", {"bulk"}},
    {90, "fence red st", {"async"}},
    {90, "mbarrier", {"try_wait expect_tx complete_tx"}},
    {90, "add sub mul set setp ex2 tanh atom red", {"bf16 bf16x2"}},
    {90, "add min max", {"s16x2 u16x2"}},
    {90, "atom red", {"v2 v4 v8 b128"}},
    {90, "cvt", {"bf16", "f16 f64 s8 s16 s32 s64 u8 u16 u32 u64"}},
    {90, "mma", {"f64", "m16n8k4 m16n8k8 m16n8k16"}},

    {89, "cvt mma", {"e4m3 e5m2 e4m3x2 e5m2x2"}},
    {86, "min max", {"xorsign"}},

    {80, "applypriority cp createpolicy discard mbarrier redux", {0}},
    {80, "abs cvt fma max min mma neg wmma", {"bf16 bf16x2 tf32"}},
    {80, "atom ld red st", {"L2::cache_hint L2::256B"}},
    {80, "min max", {"f16 f16x2 NaN"}},
    {80, "cvt fma", {"relu"}},
    {80, "cvt", {"f16x2"}},
    {80, "mma", {"m16n8k16 m16n8k32 m16n8k64 m16n8k128 m16n8k256"}},
    {80, "mma wmma", {"f64 and"}},

    {75, "ldmatrix movmatrix tanh", {0}},
    {75, "ex2", {"f16 f16x2"}},
    {75, "ld", {"L2::64B L2::128B"}},
    {75, "mma", {"m16n8k8 m8n8k16 m8n8k32 m8n8k128"}},
    {75, "wmma cvt", {"s4 u4 b1"}},

    {72, "cvt", {"pack"}},
    {72, "wmma", {"s8 u8 s32"}},

    {70, "bmsk fence match mma nanosleep szext wmma", {0}},
    {70, "atom ld red st", {"relaxed acquire release acq_rel b128"}},
    {70, "ld st", {"L1::evict_first L1::evict_last L1::evict_normal L1::no_allocate"}},
    {70, "atom red", {"f16 b16"}},
    {70, "cvta", {"param"}},

    {61, "dp2a dp4a", {0}},
    {60, "atom red", {"f64 f16x2 cta gpu sys"}},
    {53, "abs add fma mul neg set setp sub", {"f16 f16x2"}},
    {50, "lop3", {0}},
};

static bool is_listed(struct bytes word, const char *list) {
    struct bytes rest = bytes_of_text(list);
    for (struct bytes each; text_take_word(&rest, " ", &each);) {
        if (bytes_equal(each, word))
            return true;
    }
    return false;
}

static bool has_one_of(struct bytes modifiers, const char *list) {
    for (struct bytes each; list && text_take_word(&modifiers, ".", &each);) {
        if (is_listed(each, list))
            return true;
    }
    return !list;
}

static struct bytes opcode_of(struct bytes word) {
    return bytes_of(word.data, bytes_find(word, 1, bytes_of_text(".")));
}

/* 0 if the GPU has it. */
static unsigned gpu_needed(struct bytes word, unsigned gpu) {
    struct bytes opcode = opcode_of(word);
    struct bytes modifiers = bytes_from(word, opcode.size);
    for (const struct rule *row = rules; row < rules + COUNT_OF(rules) && row->gpu > gpu; row++) {
        if (is_listed(opcode, row->opcodes) && has_one_of(modifiers, row->modifiers[0]) &&
            has_one_of(modifiers, row->modifiers[1]))
            return row->gpu;
    }
    return 0;
}

/* Such as "ld.shared::cta.u32". One colon alone ends a label. */
static size_t word_length(struct bytes text) {
    size_t length = 0;
    while (length < text.size) {
        uint8_t next = text.data[length];
        if (is_letter(next) || is_digit(next) || next == '.' || next == '_' || next == '%' ||
            next == '$' || next == '@')
            length++;
        else if (next == ':' && length + 1 < text.size && text.data[length + 1] == ':')
            length += 2;
        else
            break;
    }
    return length;
}

static void skip_past(struct bytes *text, const char *end) {
    if (!text_skip_past(text, end))
        text->size = 0;
}

static inline bool take_word(struct bytes *text, struct bytes *word) {
    while (text->size && !(word->size = word_length(*text))) {
        if (text->data[0] == '/' && text_take(text, "//"))
            skip_past(text, "\n");
        else if (text->data[0] == '/' && text_take(text, "/*"))
            skip_past(text, "*/");
        else if (text->data[0] == '"' && text_take(text, "\""))
            skip_past(text, "\"");
        else
            *text = bytes_from(*text, 1);
    }
    word->data = text->data;
    bool found = text->size > 0;
    *text = bytes_from(*text, word->size);
    return found;
}

/* Registers, numbers and names, which have no dot, are most of the text. */
static bool may_be_listed(struct bytes word) {
    return word.size > 3 && (word.data[0] == '%' ? is_one_of(word.data[1], "cn")
                                                 : memchr(word.data, '.', word.size) != NULL);
}

bool instructions_find_lacking(struct pool *pool, const struct entry *ptx, unsigned gpu,
                               const char **phrase, struct error *error) {
    struct pool scratch = {0};
    struct table allowed = {0};
    struct bytes text;
    struct bytes word = {0};
    unsigned needed = 0;
    bool read = ptx_read(&scratch, ptx, &text, error);
    while (read && !needed && take_word(&text, &word)) {
        if (may_be_listed(word) && !table_get(&allowed, word) &&
            !(needed = gpu_needed(word, gpu)) && allowed.count < REMEMBERED_WORDS)
            read = table_put(&scratch, &allowed, word, rules, error);
    }
    *phrase = !needed ? NULL
              : needed == TIED
                  ? pool_format(pool, error, "%.*s is tied to its GPU", TEXT_ARGUMENT(word))
                  : pool_format(pool, error, "%.*s needs sm_%u", TEXT_ARGUMENT(word), needed);
    pool_free(&scratch);
    return read && (!needed || *phrase);
}

/* ptxas turns no comparison or selection into a min or max that loses a negation; a test shows it.
 * Whatever clamps is counted all the same. */
static bool may_be_min_or_max(struct bytes word) {
    return text_contains(word, "min") || text_contains(word, "max") ||
           has_one_of(word, "sat satfinite relu clamp");
}

/* Any but these may become a routine with branches of its own, as a division does. */
static bool may_branch(struct bytes word) {
    return !is_listed(opcode_of(word),
                      "add and bar bra cvt cvta fma ld mad max min mov mul neg not "
                      "or selp setp shl shr st sub xor");
}

static void cross_off_features(struct bytes text, feature_set *absent) {
    struct bytes word = {0};
    unsigned guards = 0;
    while (*absent && take_word(&text, &word)) {
        bool is_instruction =
            is_letter(word.data[0]) && (memchr(word.data, '.', word.size) || text_is(word, "call"));
        guards = text_is(word, ".entry") ? 0 : guards + (word.data[0] == '@');
        if (*absent & FEATURE_NESTED_BRANCHES &&
            (guards > 1 || (is_instruction && may_branch(word))))
            *absent &= ~(feature_set)FEATURE_NESTED_BRANCHES;
        if (*absent & FEATURE_MIN_MAX && is_instruction && may_be_min_or_max(word))
            *absent &= ~(feature_set)FEATURE_MIN_MAX;
    }
}

bool instructions_keep_absent(const struct entry *ptx, feature_set *features, struct error *error) {
    const uint64_t sizes[] = {FIRST_LOOK_SIZE, UINT64_MAX};
    size_t looks = ptx->plain_size > FIRST_LOOK_SIZE ? 2 : 1;
    bool read = true;
    for (size_t i = 0; read && *features && i < looks; i++) {
        struct pool scratch = {0};
        struct bytes text;
        if ((read = payload_read(&scratch, ptx, sizes[i], &text, error)))
            cross_off_features(text, features);
        pool_free(&scratch);
    }
    return read;
}
