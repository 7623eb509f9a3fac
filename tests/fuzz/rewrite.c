#include "base/system.h"
#include "decide/plan.h"
#include "fuzz.h"
#include "object/interface.h"
#include "rewrite/apply.h"
#include "rewrite/original.h"
#include "rewrite/prune.h"

static const struct binary_options options = {.threads = 1, .drop_signature = true};
static const struct fatbin_callbacks no_monitor;

static bool open_and_plan(struct bytes data, struct binary *binary, struct plan *plan,
                          struct error *error) {
    static struct arch architectures[] = {{86, 0}, {120, 0}};
    static const arch_list targets = {architectures, COUNT_OF(architectures),
                                      COUNT_OF(architectures)};
    struct plan_request request = {&targets, .allow_retarget = true, .allow_lowering = true};
    return binary_open(binary, data, &options, error) && plan_make(plan, binary, &request, error);
}

void fuzz_object(struct pool *pool, struct bytes data, struct error *error) {
    struct binary binary;
    struct plan plan = {0};
    if (open_and_plan(data, &binary, &plan, error))
        object_read_needs(&binary.object, pool, &(struct needs){0}, error);
    pool_free(&plan.pool);
    binary_close(&binary);
}

/* What ptxas gives does not matter to the rewrite, so any bytes will do. */
static bool pretend_to_compile(struct pool *pool, struct module_order *order,
                               const struct verdict *verdict, unsigned gpu, struct spool *spool,
                               struct error *error) {
    static const struct ptxas ptxas = {.version = {12, 9, 86}};
    struct attempt attempt = {.cubin = {.abi = 8, .size = 9},
                              .compressed = bytes_of_text("any cubin")};
    verdict->job->ptxas = &ptxas;
    spool_keep_cubin(spool, verdict->job, &attempt);
    struct new_cubin cubin = {verdict->job, gpu, {0}};
    if (verdict->is_own_cubin)
        cubin.replaced = verdict->picked.arch;
    return VECTOR_PUSH(pool, error, &order->cubins, cubin);
}

/* Returns whether any module gains a cubin. */
static bool make_order(struct pool *pool, const struct plan *plan, struct spool *spool,
                       order_list *orders, struct error *error) {
    bool gains = false;
    FOR_EACH (module, &plan->modules) {
        struct module_order order = {.fatbin = module->fatbin};
        for (size_t i = 0; i < plan->targets->count && !module->fatbin->obstacle.present; i++) {
            if (module->verdicts[i].job)
                REQUIRE(pretend_to_compile(pool, &order, &module->verdicts[i],
                                           plan->targets->items[i].number, spool, error),
                        error);
        }
        gains |= order.cubins.count > 0;
        REQUIRE(VECTOR_PUSH(pool, error, orders, order), error);
    }
    return gains;
}

static void require_restorable(const struct binary *input, struct draft *draft,
                               struct error *error) {
    struct mapping written;
    struct binary output;
    enum original_state before;
    enum original_state after;
    REQUIRE(draft_map(draft, &written, error) &&
                binary_open(&output, written.bytes, &options, error),
            error);
    REQUIRE(original_check(input, &before, error) && original_check(&output, &after, error), error);
    struct digest original = before == ORIGINAL_RECOVERABLE ? input->record.original_digest
                                                            : digest_of(input->object.file);
    REQUIRE(after == ORIGINAL_RECOVERABLE &&
                digest_is(original, digest_bytes(&output.record.original_digest)),
            error);
    binary_close(&output);
    file_unmap(&written);
}

/* Its own verification is the check, and it must not crash. */
static void prune(struct pool *pool, struct binary *binary, const arch_list *gpus,
                  struct error *error) {
    struct prune_plan plan = {{gpus, .drop_ptx = true}, .binary = binary};
    if (!prune_make_plan(pool, &plan, error) || !plan.dropped_size)
        return;
    struct draft *draft = draft_create(system_temporary_directory(), error);
    struct digest digest;
    REQUIRE(draft, error);
    prune_apply(&plan, system_temporary_directory(), &no_monitor, draft, &digest, error);
    draft_close(draft);
}

/* An input is refused, or gives an output that verifies and restores to it. */
void fuzz_rewrite(struct pool *pool, struct bytes data, struct error *error) {
    struct binary binary;
    struct plan plan = {0};
    struct spool spool = {0};
    order_list order = {0};
    REQUIRE(spool_open(&spool, (struct caches){0}, error), error);
    if (open_and_plan(data, &binary, &plan, error) && !binary.object.obstacle.present &&
        make_order(pool, &plan, &spool, &order, error) &&
        object_plan_growth(&binary.object, true, error)) {
        const char *directory = system_temporary_directory();
        struct draft *draft = draft_create(directory, error);
        REQUIRE(draft && spool_seal(&spool, error), error);
        struct apply_request request = {&binary, &order, &spool, directory, &no_monitor};
        struct digest digest;
        if (patch_apply(&request, draft, &digest, error))
            require_restorable(&binary, draft, error);
        draft_close(draft);
        prune(pool, &binary, plan.targets, error);
    }
    spool_close(&spool);
    pool_free(&plan.pool);
    binary_close(&binary);
}
