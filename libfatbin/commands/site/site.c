#include "commands/site/site.h"

#include "base/text.h"
#include "base/toml.h"
#include "commands/loop.h"
#include "commands/site/table.h"

#define EXAMPLE "give each partition as [partition.NAME], with gpu = \"a100\" and driver = 535"

enum {
    PARTITION_LIMIT = 256
};

struct partition {
    struct column column;
    struct arch gpu;
    unsigned driver; /* That its code must suit; 0 for any. */
};

typedef VECTOR(struct partition) partition_list;

struct stated {
    const char *name;
    arch_list gpus;
    unsigned driver;
};

static bool read_value(struct pool *pool, const char *key, const char *value, struct stated *stated,
                       struct error *error) {
    struct targets targets = {0};
    if (strcmp(key, "name") == 0)
        return (stated->name = value) != NULL;
    if (strcmp(key, "driver") == 0 || strcmp(key, "drivers") == 0 ||
        strcmp(key, "driver-version") == 0) {
        unsigned driver = fatbin_driver_from_text(value);
        if (!driver)
            return FAIL_WITH(error, FATBIN_ERROR_USAGE, "give it as nvidia-smi does, such as 535",
                             "'%.40s' is not a driver's version", value);
        stated->driver = stated->driver ? MIN(stated->driver, driver) : driver;
        return true;
    }
    if (strcmp(key, "gpu") != 0 && strcmp(key, "gpus") != 0 && strcmp(key, "arch") != 0)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "a partition has gpu, driver and name",
                         "'%.40s' is not a key", key);
    bool is_read = targets_parse(pool, value, &targets, error);
    FOR_EACH (gpu, &targets.gpus)
        is_read = is_read && VECTOR_PUSH(pool, error, &stated->gpus, *gpu);
    return is_read;
}

/* One with several kinds of GPU gets a column for each. */
static bool add_partition(struct session *session, const struct toml_table *table,
                          partition_list *partitions, struct error *error) {
    struct pool *pool = session->report_pool;
    const char *path = session->tree.options.site;
    struct stated stated = {.name = table->is_item ? NULL : table->name};
    struct error fault;
    FOR_EACH (pair, &table->pairs) {
        FOR_EACH (value, &pair->values) {
            if (!read_value(pool, pair->key, *value, &stated, &fault))
                return toml_fail(path, pair->line, fault.cause, fault.remedy, error);
        }
    }
    if (!stated.gpus.count || !stated.name || !stated.name[0])
        return toml_fail(path, table->line, "a partition lacks its name or its GPU", EXAMPLE,
                         error);
    FOR_EACH (gpu, &stated.gpus) {
        const char *target = pool_format(pool, error, "%s", arch_name(*gpu).text);
        bool is_new = true;
        if (stated.driver && stated.driver < arch_first_driver(gpu->number))
            return toml_fail(
                path, table->line,
                pool_format(pool, error, "%s needs driver %u, and cannot be used with %u",
                            arch_name(*gpu).text, arch_first_driver(gpu->number), stated.driver),
                "check both with nvidia-smi on one of its nodes", error);
        FOR_EACH (earlier, partitions)
            is_new &= strcmp(earlier->column.partition.name, stated.name) != 0 ||
                      arch_compare(earlier->gpu, *gpu) != 0 || earlier->driver != stated.driver;
        if (!target ||
            (is_new &&
             !VECTOR_PUSH(pool, error, partitions,
                          (struct partition){{.partition = {stated.name, target, stated.driver}},
                                             *gpu,
                                             stated.driver})))
            return false;
    }
    return partitions->count <= PARTITION_LIMIT ||
           toml_fail(path, table->line, "there are more than 256 partitions",
                     "join those that are alike", error);
}

static bool read_site(struct session *session, partition_list *partitions, struct error *error) {
    const char *path = session->tree.options.site;
    toml_table_list tables = {0};
    if (!toml_read(session->report_pool, path, &tables, error))
        return false;
    FOR_EACH (table, &tables) {
        bool is_version = table == tables.items && table->pairs.count == 1 &&
                          strcmp(table->pairs.items->key, "version") == 0;
        bool is_heading = !table->pairs.count &&
                          (table == tables.items || text_starts_with(table->name, "partition"));
        if (is_version && !(table->pairs.items->values.count &&
                            strcmp(table->pairs.items->values.items[0], "1") == 0))
            return toml_fail(path, table->pairs.items->line, "its version is not 1",
                             "upgrade fatpatch", error);
        if (!is_version && !is_heading && !add_partition(session, table, partitions, error))
            return false;
    }
    return partitions->count ||
           FAIL_WITH(error, FATBIN_ERROR_USAGE, EXAMPLE, "%s names no partition", path);
}

/* A cubin is picked by the later GPUs of its family too, so it must suit their drivers. */
static void share_drivers(partition_list *partitions) {
    FOR_EACH (own, partitions) {
        FOR_EACH (other, partitions) {
            unsigned driver = other->column.partition.driver;
            if (driver && other->gpu.number >= own->gpu.number &&
                other->gpu.number / 10 == own->gpu.number / 10)
                own->driver = own->driver ? MIN(own->driver, driver) : driver;
        }
    }
}

static bool run_for_driver(struct session *session, partition_list *partitions, unsigned driver,
                           site_command *command, struct error *error) {
    struct fatbin_options options = session->tree.options;
    struct buffer targets = {.pool = &session->pool, .error = error};
    FOR_EACH (partition, partitions) {
        if (partition->driver == driver)
            buffer_format(&targets, "%s%s", targets.content.count ? "," : "",
                          partition->column.partition.target);
    }
    options.site = NULL;
    options.targets = buffer_text(&targets);
    options.oldest_driver = driver;
    if (targets.failed)
        return false;
    struct fatbin_report *part = command(session->paths.items, &options);
    if (!loop_take_part(session, part, error))
        return false;
    FOR_EACH (partition, partitions) {
        if (partition->driver == driver)
            partition->column.report = part;
    }
    return true;
}

static bool run_for_each_driver(struct session *session, site_command *command,
                                struct error *error) {
    const struct fatbin_options *options = &session->tree.options;
    bool compiles = session->purpose.aim == AIM_ADD;
    partition_list partitions = {0};
    column_list columns = {0};
    if (options->targets || options->oldest_driver || options->baseline ||
        options->write_baseline || options->html)
        return FAIL_WITH(error, FATBIN_ERROR_USAGE, "leave one of them out",
                         "--site names the GPUs and their drivers, and does not go with --driver, "
                         "--exactly, --html or a baseline");
    if (!read_site(session, &partitions, error) ||
        !VECTOR_PUSH(&session->pool, error, &session->paths, NULL))
        return false;
    session->paths.count--;
    if (compiles)
        share_drivers(&partitions);
    FOR_EACH (partition, &partitions) {
        if ((!partition->column.report &&
             !run_for_driver(session, &partitions, partition->driver, command, error)) ||
            !VECTOR_PUSH(&session->pool, error, &columns, partition->column))
            return false;
    }
    return compiles || table_make(session, &columns, error);
}

struct fatbin_report *site_run(const struct purpose *purpose, site_command *command,
                               const char *const *paths, const struct fatbin_options *options) {
    struct session session;
    if (!loop_open(&session, purpose, paths, options))
        return NULL;
    if (!session.has_failed)
        session.has_failed = !run_for_each_driver(&session, command, &session.error);
    return loop_close(&session);
}
