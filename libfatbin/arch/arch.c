#include "arch/arch.h"

#include "base/text.h"

#include <stdio.h>

struct gpu {
    unsigned number;
    unsigned first_driver; /* 0 where the driver comes with the board, or is unknown. */
    bool isolated;         /* Shares no SASS with the rest of its major version. */
    unsigned other_number; /* The same GPU in another version of CUDA. */
    const char *products;
};

/* A number that is missing here follows the ordinary rules. */
static const struct gpu gpus[] = {
    {30, .products = "k10"},
    {32, .isolated = true},
    {35, .products = "k20 k40"},
    {37, .products = "k80"},
    {50, .products = "gtx750"},
    {52, .products = "m40 m60 gtx950 gtx960 gtx970 gtx980"},
    {53, .isolated = true, .products = "tx1"},
    {60, .products = "p100"},
    {61, .products = "p4 p40 gtx1050 gtx1060 gtx1070 gtx1080"},
    {62, .isolated = true, .products = "tx2"},
    {70, 384, .products = "v100 titanv"},
    {72, .isolated = true, .products = "xavier"},
    {75, 410, .products = "t4 gtx1650 gtx1660 rtx2060 rtx2070 rtx2080 titanrtx"},
    {80, 450, .products = "a30 a100 a800"},
    {86, 455,
     .products = "a2 a10 a10g a16 a40 rtx3050 rtx3060 rtx3070 rtx3080 rtx3090 rtxa2000 rtxa4000 "
                 "rtxa5000 rtxa6000"},
    {87, .isolated = true, .products = "orin"},
    {88, .isolated = true},
    {89, 520, .products = "l4 l20 l40 l40s rtx4050 rtx4060 rtx4070 rtx4080 rtx4090 rtx6000ada"},
    {90, 520, .products = "h20 h100 h200 h800 gh200"},
    {100, 570, .products = "b100 b200 gb200"},
    {101, .isolated = true, .other_number = 110},
    {103, 575, .products = "b300 gb300"},
    {110, 580, .isolated = true, .other_number = 101, .products = "thor"},
    {120, 570, .products = "rtx5050 rtx5060 rtx5070 rtx5080 rtx5090 rtxpro6000"},
    {121, 575, .products = "gb10 dgxspark"},
};

static struct gpu find_gpu(unsigned number) {
    for (size_t i = 0; i < COUNT_OF(gpus); i++) {
        if (gpus[i].number == number)
            return gpus[i];
    }
    return (struct gpu){.number = number};
}

struct arch_name arch_name(struct arch arch) {
    struct arch_name name;
    snprintf(name.text, sizeof name.text, "sm_%u%.1s", arch.number, (char[]){arch.suffix, 0});
    return name;
}

bool arch_take(struct bytes *text, struct arch *arch) {
    if (!text_take_number(text, &arch->number))
        return false;
    arch->suffix = (char)(text_take(text, "a") ? 'a' : text_take(text, "f") ? 'f' : 0);
    return true;
}

int arch_compare(struct arch a, struct arch b) {
    return a.number != b.number ? COMPARE(a.number, b.number) : COMPARE(a.suffix, b.suffix);
}

bool arch_sass_runs_on(struct arch code, unsigned gpu) {
    struct gpu built_for = find_gpu(code.number);
    if (code.number == gpu || built_for.other_number == gpu)
        return true;
    return code.suffix != 'a' && !built_for.isolated && !find_gpu(gpu).isolated &&
           code.number / 10 == gpu / 10 && code.number < gpu;
}

bool arch_ptx_runs_on(struct arch code, unsigned gpu) {
    return arch_sass_runs_on(code, gpu) || (!code.suffix && code.number <= gpu);
}

unsigned arch_first_driver(unsigned gpu) {
    return find_gpu(gpu).first_driver;
}

bool arch_of_product(const char *product, unsigned *gpu) {
    for (size_t i = 0; i < COUNT_OF(gpus); i++) {
        struct bytes products = bytes_of_text(gpus[i].products ? gpus[i].products : "");
        struct bytes known;
        while (text_take_word(&products, " ", &known)) {
            if (text_is(known, product)) {
                *gpu = gpus[i].number;
                return true;
            }
        }
    }
    return false;
}

void arch_offer_names(struct spelling *spelling) {
    char name[SPELLING_LIMIT];
    for (size_t i = 0; i < COUNT_OF(gpus); i++) {
        struct bytes products = bytes_of_text(gpus[i].products ? gpus[i].products : "");
        struct bytes known;
        while (text_take_word(&products, " ", &known)) {
            snprintf(name, sizeof name, "%.*s", TEXT_ARGUMENT(known));
            spelling_offer(spelling, "", name);
        }
        snprintf(name, sizeof name, "sm%u", gpus[i].number);
        spelling_offer(spelling, "", name);
    }
}

unsigned driver_for_cuda(unsigned cuda_major) {
    /* A later CUDA needs at least the newest driver known here. */
    return cuda_major >= 13   ? 580
           : cuda_major == 12 ? 525
           : cuda_major == 11 ? 450
           : cuda_major == 10 ? 410
                              : 0;
}
