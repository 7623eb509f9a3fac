#include "base/file.h"
#include "base/path.h"
#include "base/posix/cgroup.h"
#include "base/scratch.h"
#include "unit.h"

/* `files` alternates names and contents. "self" is the process's list of groups. */
static struct cgroup_limits limits_in(const char *const *files) {
    struct pool pool = {0};
    struct error error;
    struct scratch scratch;
    assert_true(scratch_create(&pool, &scratch, &error));
    const char *root = scratch.path;
    for (; *files; files += 2) {
        const char *path = path_join(&pool, root, files[0], &error);
        assert_true(directory_create(path_parent(&pool, path, &error), &error));
        assert_true(file_write(path, bytes_of_text(files[1]), &error));
    }
    struct cgroup_limits limits = cgroup_limits(path_join(&pool, root, "self", &error), root);
    scratch_remove(&scratch);
    pool_free(&pool);
    return limits;
}

static void version_2_takes_the_tightest_ancestor(void **state) {
    (void)state;
    struct cgroup_limits limits = limits_in((const char *const[]){
        "self", "0::/job/step\n", "job/step/cpu.max", "max 100000\n", "job/step/memory.max",
        "9000\n", "job/cpu.max", "250000 100000\n", "memory.max", "5000\n", NULL});
    assert_int_equal(limits.cores, 3);
    assert_int_equal(limits.memory, 5000);
}

static void version_1_has_a_tree_for_each_controller(void **state) {
    (void)state;
    struct cgroup_limits limits = limits_in((const char *const[]){
        "self", "5:memory:/outside\n3:cpu,cpuacct:/job\n", "memory/memory.limit_in_bytes", "7000\n",
        "cpu,cpuacct/job/cpu.cfs_quota_us", "400000\n", "cpu,cpuacct/job/cpu.cfs_period_us",
        "100000\n", "cpu,cpuacct/cpu.cfs_quota_us", "-1\n", "cpu,cpuacct/cpu.cfs_period_us",
        "100000\n", NULL});
    assert_int_equal(limits.cores, 4);
    assert_int_equal(limits.memory, 7000);
}

static void no_cgroup_is_no_limit(void **state) {
    (void)state;
    struct cgroup_limits limits = limits_in((const char *const[]){NULL});
    assert_true(limits.cores == UINT64_MAX && limits.memory == UINT64_MAX);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_2_takes_the_tightest_ancestor),
        cmocka_unit_test(version_1_has_a_tree_for_each_controller),
        cmocka_unit_test(no_cgroup_is_no_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
