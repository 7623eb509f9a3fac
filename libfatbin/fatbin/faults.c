#include "fatbin/faults.h"

#include "base/text.h"

/* docs/internals/compilers.md gives the source of each row. */
static const struct fault {
    struct ptxas_version first;
    struct ptxas_version fixed;
    const char *targets; /* With their suffixes, and spaces between them; NULL for all. */
    const char *phrase;
    enum ptx_feature trigger; /* PTX without it cannot meet the fault; 0 if none is known. */
} faults[] = {
    {{12, 6, 0},
     {13, 4, 0},
     "90 90a 100 100a 100f 103 103a 103f",
     "can miscompile a negation in a chain of min or max",
     FEATURE_MIN_MAX},
    {{12, 8, 0},
     {13, 2, 86},
     NULL,
     "can miscompile kernels whose threads diverge at two levels",
     FEATURE_NESTED_BRANCHES},
    {{12, 0, 0}, {12, 6, 85}, "90 90a", "can miscompile some cases of clamping", 0},
    {{13, 2, 0}, {13, 3, 0}, "90a", "can miscompile kernels that use wgmma", 0},
    {{13, 2, 0}, {13, 5, 0}, "103 103a 103f", "can miscompile chains of add with min or max", 0},
};

static bool covers(const struct fault *fault, struct arch target) {
    if (!fault->targets)
        return true;
    struct bytes rest = bytes_of_text(fault->targets);
    for (struct bytes word; text_take_word(&rest, " ", &word);) {
        struct arch listed;
        if (arch_take(&word, &listed) && arch_compare(listed, target) == 0)
            return true;
    }
    return false;
}

static bool has_fault(struct ptxas_version version, struct arch target, const struct fault *fault) {
    return ptxas_version_compare(version, fault->first) >= 0 &&
           ptxas_version_compare(version, fault->fixed) < 0 && covers(fault, target);
}

fault_set faults_of_ptxas(struct ptxas_version version, struct arch target) {
    fault_set set = 0;
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        if (has_fault(version, target, &faults[i]))
            set |= 1U << i;
    }
    return set;
}

/* A driver's number tells its release of CUDA, but not which update of that. */
fault_set faults_of_jit(unsigned driver, struct arch target) {
    struct release release = release_of_driver(driver);
    struct ptxas_version first = {release.major, release.minor, 0};
    struct ptxas_version last = {release.major, release.minor, UINT32_MAX};
    return faults_of_ptxas(first, target) & faults_of_ptxas(last, target);
}

bool faults_find_avoided(const struct entry *ptx, struct arch target, fault_set *avoided,
                         struct error *error) {
    feature_set absent = 0;
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        absent |= covers(&faults[i], target) ? faults[i].trigger : 0;
    if (!instructions_keep_absent(ptx, &absent, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        *avoided |= faults[i].trigger & absent ? 1U << i : 0;
    return true;
}

const char *ptxas_fault(struct ptxas_version version, struct arch target) {
    for (const struct fault *fault = faults; fault < faults + COUNT_OF(faults); fault++) {
        if (has_fault(version, target, fault))
            return fault->phrase;
    }
    return NULL;
}

void faults_add_to_hash(struct hasher *hasher) {
    for (const struct fault *fault = faults; fault < faults + COUNT_OF(faults); fault++) {
        hasher_add(hasher, bytes_of(&fault->first, sizeof fault->first));
        hasher_add(hasher, bytes_of(&fault->fixed, sizeof fault->fixed));
        hasher_add_field(hasher, bytes_of_text(fault->targets ? fault->targets : ""));
    }
}
