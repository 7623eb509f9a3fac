#include "compile/demand.h"

/* Of rows with equally few faults, the first is taken. That one stands for later releases and GPUs
 * too. */
static const struct ptxas_wheel wheels[] = {
    {{13, 5, 37}, UINT32_MAX, 75, UINT32_MAX, "13", "nvidia-cuda-nvcc>=13.5", ""},
    {{12, 6, 85},
     PTX_VERSION(8, 5),
     50,
     90,
     "12.6",
     "nvidia-cuda-nvcc-cu12==12.6.85",
     "nvidia-nvjitlink-cu12==12.6.85"},
    {{11, 8, 89}, PTX_VERSION(7, 8), 35, 90, "11.8", "nvidia-cuda-nvcc-cu11==11.8.89", NULL},
    {{12, 5, 82},
     PTX_VERSION(8, 5),
     50,
     90,
     "12.5",
     "nvidia-cuda-nvcc-cu12==12.5.82",
     "nvidia-nvjitlink-cu12==12.5.82"},
    {{12, 9, 86},
     PTX_VERSION(8, 8),
     50,
     121,
     "12.9",
     "nvidia-cuda-nvcc-cu12==12.9.86",
     "nvidia-nvjitlink-cu12==12.9.86"},
};

wheel_set wheel_bit(const struct ptxas_wheel *wheel) {
    return wheel ? 1U << (wheel - wheels) : 0;
}

const struct ptxas_wheel *wheels_take(wheel_set *set) {
    const struct ptxas_wheel *wheel = *set ? &wheels[__builtin_ctz(*set)] : NULL;
    *set &= *set - 1;
    return wheel;
}

bool demand_driver_loads(struct demand demand, struct ptxas_version version) {
    return !demand.driver || driver_for_cuda(version.major) <= demand.driver;
}

/* It is no older than the module's own toolkit, and knows the GPU. More cannot be told. */
struct release demand_oldest_linker(struct demand demand) {
    unsigned for_ptx = release_for_ptx(demand.ptx_version).driver;
    return release_of_driver(MAX(for_ptx, arch_first_driver(demand.target.number)));
}

static struct ptxas_version last_update_of(struct release release) {
    return (struct ptxas_version){release.major, release.minor, UINT32_MAX};
}

bool demand_linker_takes(struct demand demand, struct ptxas_version version) {
    return !demand.is_relocatable ||
           ptxas_version_compare(version, last_update_of(demand_oldest_linker(demand))) <= 0;
}

static bool knows_target(const struct ptxas_wheel *wheel, struct arch target) {
    if (target.number < wheel->first_gpu || target.number > wheel->last_gpu)
        return false;
    /* CUDA 12 brought the suffixes. CUDA 13 brought GPUs with low numbers, and renamed sm_101. */
    if (wheel->version.major >= 13)
        return target.number != 101;
    if (wheel->version.major < 12 && target.suffix)
        return false;
    return arch_first_driver(target.number) < driver_for_cuda(13);
}

static bool meets(const struct ptxas_wheel *wheel, struct demand demand) {
    if (!knows_target(wheel, demand.target) || demand.ptx_version > wheel->newest_ptx)
        return false;
    if (demand.links && !wheel->linker)
        return false;
    return demand_driver_loads(demand, wheel->version) &&
           demand_linker_takes(demand, wheel->version);
}

/* A cubin outlives the driver, so a fault of today's JIT is no excuse unless the GPU's last driver
 * has it too. A framework may not run at all without its ptxas. */
static fault_set tolerated_faults(struct demand demand) {
    if (demand.is_for_framework)
        return faults_of_jit(demand.driver, demand.target);
    unsigned first = MAX(demand.driver, release_for_ptx(demand.ptx_version).driver);
    unsigned last = demand.target.number < 75 ? driver_for_cuda(13) : 0;
    return demand.avoided |
           (faults_of_jit(first, demand.target) & faults_of_jit(last, demand.target));
}

const struct ptxas_wheel *demand_wheel(struct demand demand) {
    fault_set tolerated = tolerated_faults(demand);
    const struct ptxas_wheel *best = NULL;
    int fewest = 0;
    for (const struct ptxas_wheel *wheel = wheels; wheel < wheels + COUNT_OF(wheels); wheel++) {
        fault_set faults = faults_of_ptxas(wheel->version, demand.target);
        if (!meets(wheel, demand) || faults & ~tolerated)
            continue;
        if (!best || __builtin_popcount(faults) < fewest) {
            best = wheel;
            fewest = __builtin_popcount(faults);
        }
    }
    return best;
}

static bool has_sound_wheel(struct demand demand) {
    const struct ptxas_wheel *wheel = demand_wheel(demand);
    return wheel && !faults_of_ptxas(wheel->version, demand.target);
}

bool demand_trusts(struct demand demand, struct ptxas_version version) {
    fault_set faults = faults_of_ptxas(version, demand.target);
    return !faults || (!has_sound_wheel(demand) && !(faults & ~tolerated_faults(demand)));
}

bool demand_read_ptx(struct demand *demand, const struct entry *ptx, struct error *error) {
    return has_sound_wheel(*demand) ||
           faults_find_avoided(ptx, demand->target, &demand->avoided, error);
}

/* A toolkit may have a linker, or a release for relocatable code, that no wheel has. */
const char *demand_way_out(struct demand demand) {
    demand.links = false;
    if (demand.is_relocatable || demand_wheel(demand))
        return NULL;
    demand.avoided = ~(fault_set)0;
    if (!demand_wheel(demand))
        return NULL;
    demand.driver = driver_for_cuda(13);
    return has_sound_wheel(demand) ? "driver 580 loads the code of a sound one"
                                   : "--ptxas takes any release";
}
