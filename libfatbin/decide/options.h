/* Every option that reaches the library, as one row. The command line and its help, fatpatch.toml,
 * the commands that advice prints and a mirror's hash all come from this table. The program
 * includes it too, so it lies whole in this header. */
#ifndef DECIDE_OPTIONS_H
#define DECIDE_OPTIONS_H

#include "fatbin.h"

enum command_bit {
    FOR_ADD_ARCH = 1 << 0,
    FOR_CHECK = 1 << 1,
    FOR_DOCTOR = 1 << 2,
    FOR_STATUS = 1 << 3,
    FOR_SYNC = 1 << 4,
    FOR_RESTORE = 1 << 5,
    FOR_RUN = 1 << 6,
    FOR_LIST = 1 << 7,
    FOR_EXTRACT = 1 << 8,
    FOR_VERIFY = 1 << 9,
    FOR_PRUNE = 1 << 10,
    FOR_MIRROR = 1 << 11,
    FOR_PACK = 1 << 12,
    FOR_CACHE = 1 << 13,
    FOR_FIX = 1 << 14,

    FOR_ALL = 2 * FOR_FIX - 1,
    FOR_PLANS = FOR_ADD_ARCH | FOR_MIRROR | FOR_CHECK | FOR_FIX,
    FOR_PACKAGES = FOR_ADD_ARCH | FOR_PRUNE,
    FOR_COMPILING = FOR_ADD_ARCH | FOR_SYNC | FOR_MIRROR | FOR_PACK | FOR_FIX,
    FOR_WALKS =
        FOR_PLANS | FOR_DOCTOR | FOR_LIST | FOR_EXTRACT | FOR_VERIFY | FOR_RESTORE | FOR_PRUNE,
};

/* How the value is written, which also gives the type of its field. */
enum option_kind {
    OPTION_FLAG,
    OPTION_TEXT,
    OPTION_TEXTS, /* It may be repeated. */
    OPTION_GPUS,
    OPTION_DRIVER,
    OPTION_JOBS,
    OPTION_COUNT,
    OPTION_SECONDS,
    OPTION_SIZE,
    OPTION_AGE,
    OPTION_SHARD,
    OPTION_ENTRY_KIND,
    OPTION_FAIL_ON,
};

enum option_trait {
    /* It shapes the result, so fatpatch.toml keeps it, advice repeats it and a mirror hashes it. */
    OPTION_SHAPES = 1 << 0,
    /* Advice repeats it, though it shapes nothing. */
    OPTION_IS_REPEATED = 1 << 1,
    /* Each of its values takes something out of the request. */
    OPTION_NARROWS = 1 << 2,
    /* Its values are the paths of all that is asked for. With none, everything is. */
    OPTION_SELECTS = 1 << 3,
    /* The help shows it first. */
    OPTION_IS_COMMON = 1 << 4,
};

struct option_row {
    const char *name;
    const char *value; /* Its name in the help; NULL if it takes none. */
    const char *help;
    unsigned commands;   /* Those that act on it. */
    unsigned ignored_by; /* These accept it too, so that a script can pass one set to all. */
    enum option_kind kind;
    unsigned traits;
    size_t offset; /* Of its field in struct fatbin_options. */
    uint64_t flag;
    char letter;
};

#define FIELD(option_kind, field)                                                                  \
    .kind = (option_kind), .offset = offsetof(struct fatbin_options, field)

#ifdef _WIN32
#define DEFAULT_CACHE "%FATPATCH_CACHE_DIR% or %LOCALAPPDATA%\\fatpatch"
#else
#define DEFAULT_CACHE "$FATPATCH_CACHE_DIR or ~/.cache/fatpatch"
#endif

/* clang-format off */
static const struct option_row option_rows[] = {
    {"keep", "ARCH,...", "the GPUs that the result must still serve",
     FOR_PRUNE, FIELD(OPTION_GPUS, targets), .traits = OPTION_IS_COMMON},
    {"arch", "ARCH,...", "the GPUs in question",
     FOR_PLANS | FOR_DOCTOR | FOR_EXTRACT | FOR_PRUNE | FOR_PACK, FIELD(OPTION_GPUS, targets),
     .traits = OPTION_IS_COMMON},
    {"site", "FILE", "the partitions, each with its GPU and its driver",
     FOR_ADD_ARCH | FOR_CHECK, FIELD(OPTION_TEXT, site)},
    {"csv", NULL, "print the table of inputs against GPUs as CSV",
     FOR_CHECK, .flag = FATBIN_TABULATE},
    {"exactly", "ARCH,...", "demand these architectures and no others",
     FOR_CHECK, FIELD(OPTION_GPUS, targets), .flag = FATBIN_EXACTLY},
    {"baseline", "FILE", "fail only on what is worse than this file records",
     FOR_CHECK, FIELD(OPTION_TEXT, baseline)},
    {"write-baseline", "FILE", "record what each package serves",
     FOR_CHECK, FIELD(OPTION_TEXT, write_baseline)},
    {"html", "FILE", "also write the result as one web page",
     FOR_CHECK, FIELD(OPTION_TEXT, html)},
    {"output", "PATH", "write there, and leave the input as it is",
     FOR_PACKAGES | FOR_MIRROR | FOR_RESTORE | FOR_EXTRACT | FOR_PACK, FIELD(OPTION_TEXT, output),
     .traits = OPTION_IS_REPEATED | OPTION_IS_COMMON, .letter = 'o'},
    {"dry-run", NULL, "say what would be done, and do nothing",
     FOR_COMPILING | FOR_PRUNE | FOR_RESTORE | FOR_EXTRACT | FOR_CACHE, FOR_ALL & ~FOR_RUN,
     .traits = OPTION_IS_COMMON, .flag = FATBIN_DRY_RUN},
    {"strict", NULL, "write an input only if every module is served",
     FOR_ADD_ARCH, .flag = FATBIN_STRICT},
    {"allow-retarget", NULL, "compile PTX that was built for one other GPU",
     FOR_PLANS, .traits = OPTION_SHAPES, .flag = FATBIN_ALLOW_RETARGET},
    {"allow-lowering", NULL, "compile PTX for a GPU older than its target",
     FOR_PLANS, .traits = OPTION_SHAPES, .flag = FATBIN_ALLOW_LOWERING},
    {"sidecar", NULL, "serve what cannot be patched from a store",
     FOR_ADD_ARCH, .traits = OPTION_SHAPES | OPTION_IS_COMMON, .flag = FATBIN_SIDECAR},
    {"sidecar-only", NULL, "serve all from a store, and patch nothing",
     FOR_ADD_ARCH | FOR_FIX, .traits = OPTION_SHAPES, .flag = FATBIN_SIDECAR_ONLY},
    {"sidecar-dir", "DIR", "the store, if not fatpatch-sidecar in the environment",
     FOR_ADD_ARCH | FOR_CHECK | FOR_DOCTOR | FOR_VERIFY | FOR_RESTORE | FOR_RUN,
     FIELD(OPTION_TEXT, sidecar_dir), .traits = OPTION_IS_REPEATED},
    {"record", "DIR", "note there which modules the command uses",
     FOR_RUN, FIELD(OPTION_TEXT, record), .traits = OPTION_IS_COMMON},
    {"pid", "N", "with --record, watch this process in place of a command",
     FOR_RUN, FIELD(OPTION_COUNT, pid)},
    {"used", "DIR", "only the modules in this record of use (repeatable)",
     FOR_ADD_ARCH | FOR_CHECK | FOR_DOCTOR | FOR_FIX, FIELD(OPTION_TEXTS, used),
     .traits = OPTION_SHAPES | OPTION_SELECTS | OPTION_IS_COMMON},
    {"ignore", "NAME", "accept the finding of this name (repeatable)",
     FOR_FIX | FOR_DOCTOR | FOR_CHECK | FOR_VERIFY | FOR_STATUS, FIELD(OPTION_TEXTS, ignored)},
    {"gpu", NULL, "also load every module on this machine's GPU, with no JIT",
     FOR_VERIFY, .flag = FATBIN_ON_GPU},
    {"all-kernels", NULL, "with --gpu, compare all added kernels with JIT, not a sample",
     FOR_VERIFY, .flag = FATBIN_ALL_KERNELS},
    {"drop-ptx", NULL, "also drop the PTX that those GPUs do not need",
     FOR_PRUNE, .flag = FATBIN_DROP_PTX},
    {"drop-old-ptx", NULL, "the same, but keep the newest PTX for later GPUs",
     FOR_PRUNE, .flag = FATBIN_DROP_OLD_PTX},
    {"yes", NULL, "prune in place, which cannot be undone",
     FOR_PRUNE, .traits = OPTION_IS_COMMON, .flag = FATBIN_CONFIRMED},
    {"yes", NULL, "carry the plan out without asking",
     FOR_FIX, .traits = OPTION_IS_COMMON, .flag = FATBIN_CONFIRMED},
    {"kind", "KIND", "only entries of this kind: ptx or cubin",
     FOR_EXTRACT, FIELD(OPTION_ENTRY_KIND, flags)},
    {"kernel", "GLOB", "only entries that hold a matching kernel",
     FOR_EXTRACT, FIELD(OPTION_TEXT, kernel)},
    {"libdevice", "PATH", "the libdevice.10.bc to link IR with",
     FOR_PACK, FIELD(OPTION_TEXT, libdevice)},
    {"older-than", "AGE", "remove entries unused for this long, such as 30d",
     FOR_CACHE, FIELD(OPTION_AGE, max_age_seconds)},
    {"max-size", "SIZE", "remove the oldest entries down to this size",
     FOR_CACHE, FIELD(OPTION_SIZE, max_cache_size)},
    {"withdraw", NULL, "stop offering the packages that left the source",
     FOR_MIRROR, .traits = OPTION_IS_COMMON, .flag = FATBIN_WITHDRAW},
    {"delete", NULL, "the same, and delete their files",
     FOR_MIRROR, .traits = OPTION_IS_COMMON, .flag = FATBIN_DELETE},
    {"keep-revisions", "N", "delete all but each package's newest N revisions",
     FOR_MIRROR, FIELD(OPTION_COUNT, kept_revisions), .traits = OPTION_IS_COMMON},
    {"copy-unchanged", NULL, "with -o, also copy inputs that gain nothing",
     FOR_PACKAGES, .traits = OPTION_SHAPES, .flag = FATBIN_COPY_UNCHANGED},
    {"skip-existing", NULL, "leave inputs whose output lacks nothing",
     FOR_PACKAGES, .flag = FATBIN_SKIP_EXISTING},
    {"build-tag", "TAG", "for wheels (default: 1fatpatch, or the next number)",
     FOR_PACKAGES, FIELD(OPTION_TEXT, build_tag), .traits = OPTION_IS_REPEATED},
    {"local-version", "TEXT", "for wheels: VERSION+TEXT instead of a build tag",
     FOR_PACKAGES, FIELD(OPTION_TEXT, local_version), .traits = OPTION_IS_REPEATED},
    {"keep-name", NULL, "with -o, give a wheel the name of its original",
     FOR_PACKAGES, .traits = OPTION_IS_REPEATED, .flag = FATBIN_KEEP_NAME},
    {"bump-build-number", NULL, "give conda packages the next build number",
     FOR_PACKAGES, .traits = OPTION_IS_REPEATED, .flag = FATBIN_BUMP_BUILD_NUMBER},
    {"override-frozen", NULL, "change a frozen conda environment in place",
     FOR_PACKAGES | FOR_SYNC | FOR_RESTORE | FOR_FIX,
     .traits = OPTION_IS_REPEATED, .flag = FATBIN_OVERRIDE_FROZEN},
    {"include-nvidia", NULL, "serve NVIDIA's libraries from a store; check their licence",
     FOR_ADD_ARCH | FOR_CHECK | FOR_FIX, .traits = OPTION_SHAPES | OPTION_IS_COMMON,
     .flag = FATBIN_INCLUDE_NVIDIA},
    {"drop-signature", NULL, "change signed files and archives, voiding the signature",
     FOR_PLANS | FOR_PRUNE | FOR_RESTORE, .traits = OPTION_SHAPES, .flag = FATBIN_DROP_SIGNATURE},
    {"exclude", "GLOB", "leave matching files alone (repeatable)",
     FOR_WALKS, FIELD(OPTION_TEXTS, excludes), .traits = OPTION_SHAPES | OPTION_NARROWS},
    {"loader", "NAME:N", "function NAME only loads its argument N (repeatable)",
     FOR_PLANS | FOR_PRUNE, FIELD(OPTION_TEXTS, loaders), .traits = OPTION_SHAPES},
    {"ptxas", "PATH", "use only these ptxas programs (repeatable)",
     FOR_COMPILING, FOR_ALL, FIELD(OPTION_TEXTS, ptxas)},
    {"driver", "VERSION", "the oldest driver that must load the result",
     FOR_PLANS | FOR_DOCTOR | FOR_PACK, FOR_ALL, FIELD(OPTION_DRIVER, oldest_driver),
     .traits = OPTION_SHAPES | OPTION_IS_COMMON},
    {"jobs", "N", "compile N modules at once (default: all cores)",
     FOR_COMPILING, FOR_ALL, FIELD(OPTION_JOBS, jobs), .letter = 'j'},
    {"shard", "I/N", "only compile share I of N into the cache",
     FOR_ADD_ARCH | FOR_MIRROR, .kind = OPTION_SHARD},
    {"split-compile", "N", "threads for a large module (default: 2 to 8)",
     FOR_COMPILING, FOR_ALL, FIELD(OPTION_COUNT, split_compile)},
    {"max-memory", "SIZE", "for all ptxas runs together, such as 12G",
     FOR_COMPILING, FOR_ALL, FIELD(OPTION_SIZE, max_memory)},
    {"timeout", "SECONDS", "for one run of ptxas, or one load (default: none)",
     FOR_COMPILING | FOR_VERIFY, FOR_ALL, FIELD(OPTION_SECONDS, timeout_seconds)},
    {"cache-dir", "DIR", "default: " DEFAULT_CACHE,
     FOR_COMPILING | FOR_STATUS | FOR_CACHE, FOR_ALL, FIELD(OPTION_TEXT, cache_dir)},
    {"read-cache", "DIR", "a further cache, which is only read (repeatable)",
     FOR_COMPILING, FOR_ALL, FIELD(OPTION_TEXTS, read_caches)},
    {"no-cache", NULL, "neither read nor fill the cache",
     FOR_COMPILING, FOR_ALL, .flag = FATBIN_NO_CACHE},
    {"fail-on", "WHAT", "what gives status 1: any, cannot-run or never",
     FOR_WALKS | FOR_SYNC, FIELD(OPTION_FAIL_ON, fail_on)},
};
/* clang-format on */

#undef FIELD

#define OPTION_ROW_COUNT (sizeof option_rows / sizeof *option_rows)

/* NOLINTBEGIN(bugprone-macro-parentheses): `row` is being declared. */
#define FOR_EACH_OPTION(row)                                                                       \
    for (const struct option_row *row = option_rows; row < option_rows + OPTION_ROW_COUNT; row++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void *option_field(const struct option_row *row, struct fatbin_options *options) {
    return (char *)options + row->offset;
}

/* Of an OPTION_TEXT; may be NULL. */
static inline const char *option_text(const struct option_row *row,
                                      const struct fatbin_options *options) {
    return *(const char *const *)(const void *)((const char *)options + row->offset);
}

/* Of an OPTION_TEXTS. A NULL follows them. */
static inline const char *const *option_texts(const struct option_row *row,
                                              const struct fatbin_options *options) {
    static const char *const none[] = {NULL};
    const char *const *texts =
        *(const char *const *const *)(const void *)((const char *)options + row->offset);
    return texts ? texts : none;
}

static inline uint64_t option_flags_with(enum option_trait trait) {
    uint64_t flags = 0;
    FOR_EACH_OPTION (row)
        flags |= row->traits & trait ? row->flag : 0;
    return flags;
}

#endif
