/* libfatbin: adds machine code for new GPUs to the fatbinaries in existing files.
 *
 * The library neither prints nor exits, and keeps no global state: calls on different reports may
 * run at the same time. Strings in a report come from the inputs and may hold any byte but NUL;
 * escape them before showing them. Structs that the library allocates may gain fields at their
 * end, and enums may gain values. */
#ifndef FATBIN_H
#define FATBIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__) && !defined(_WIN32)
#define FATBIN_API __attribute__((visibility("default")))
#else
#define FATBIN_API
#endif

enum fatbin_status {
    FATBIN_OK = 0,
    FATBIN_ERROR_USAGE = 1,       /* An option is wrong. */
    FATBIN_ERROR_DAMAGED = 2,     /* An input breaks the rules of its own format. */
    FATBIN_ERROR_UNSUPPORTED = 3, /* An input may be sound, but is of a kind not handled. */
    FATBIN_ERROR_TOOLCHAIN = 4,   /* No ptxas fits, or ptxas crashed. */
    FATBIN_ERROR_SYSTEM = 5,      /* A read, a write or an allocation failed. */
    FATBIN_ERROR_VERIFY = 6,      /* An output failed its check and was thrown away. */
    FATBIN_ERROR_CANCELLED = 7,
};

/* ---- Options ---- */

enum fatbin_phase {
    FATBIN_PHASE_READING = 0,
    FATBIN_PHASE_COMPILING = 1,
    FATBIN_PHASE_WRITING = 2,
};

struct fatbin_progress {
    enum fatbin_phase phase;
    const char *path; /* While compiling, of the file whose turn it is; it may then be NULL. */
    size_t done;
    size_t total;
    double fraction;     /* Of the expected time, 0 to 1. */
    double seconds_left; /* Negative when unknown. */
};

enum fatbin_message_level {
    FATBIN_MESSAGE_WARNING = 0,
    FATBIN_MESSAGE_DETAIL = 1,
    FATBIN_MESSAGE_NOTICE = 2, /* What a long run is about to do, or has done. */
};

/* Each may be NULL. All are called on the thread that called the library, and their arguments
 * last only for the call. */
struct fatbin_callbacks {
    void *context;
    void (*progress)(void *context, const struct fatbin_progress *progress);
    void (*message)(void *context, enum fatbin_message_level level, const char *text);
    bool (*cancelled)(void *context);
};

enum fatbin_flag {
    FATBIN_DRY_RUN = 1 << 0,        /* Plan, but neither compile nor write. */
    FATBIN_STRICT = 1 << 1,         /* Write an input only if all its modules are served. */
    FATBIN_NO_CACHE = 1 << 2,       /* Neither read nor fill the compile cache. */
    FATBIN_COPY_UNCHANGED = 1 << 3, /* Copy inputs that need nothing to `output`. */
    FATBIN_DROP_SIGNATURE = 1 << 4, /* Patch signed Windows files, which voids their signature. */
    FATBIN_SKIP_EXISTING = 1 << 5,  /* Leave an input whose output lacks nothing. */
    FATBIN_INCLUDE_NVIDIA = 1 << 6, /* Serve NVIDIA's libraries too. Implies FATBIN_SIDECAR. */
    FATBIN_BUMP_BUILD_NUMBER = 1 << 7, /* Give conda packages the next one. */
    FATBIN_OVERRIDE_FROZEN = 1 << 8,   /* Patch a frozen conda environment in place. */
    FATBIN_ALLOW_RETARGET = 1 << 9,    /* Compile PTX that was built for one other GPU. */
    FATBIN_ALLOW_LOWERING = 1 << 10,   /* Compile PTX for a GPU older than its target. */
    FATBIN_DROP_PTX = 1 << 11,         /* Prune the PTX that the targets do not need, too. */
    FATBIN_CONFIRMED = 1 << 12,        /* Prune in place, or carry a fix out. */
    FATBIN_LIST_KERNELS = 1 << 13,     /* Name each entry's kernels, which takes longer. */
    FATBIN_ONLY_PTX = 1 << 14,         /* Extract no cubins. */
    FATBIN_ONLY_CUBINS = 1 << 15,      /* Extract no PTX. */
    FATBIN_SIDECAR = 1 << 16, /* Put the code for what cannot be patched into a sidecar store. */
    FATBIN_SIDECAR_ONLY = 1 << 17, /* Put all code there, and patch nothing. */
    FATBIN_KEEP_NAME = 1 << 18,    /* Give a patched package the name of its original. */
    FATBIN_EXACTLY = 1 << 19,     /* Check that the targets are there, and no other architecture. */
    FATBIN_ON_GPU = 1 << 20,      /* Verify that this machine's driver loads each module. */
    FATBIN_ALL_KERNELS = 1 << 21, /* There, compare every added cubin with JIT, and not a sample. */
    FATBIN_TABULATE = 1 << 22, /* Give a check its table, even for fewer than two environments. */
    FATBIN_DEFAULT_PATH = 1 << 23, /* With no path, take the active or the project's environment. */
    FATBIN_DROP_OLD_PTX = 1 << 24, /* As FATBIN_DROP_PTX, but each module keeps its newest. */
    FATBIN_WITHDRAW = 1 << 25,     /* A mirror stops offering the packages that left its source. */
    FATBIN_DELETE = 1 << 26,       /* It deletes their files too. */
};

/* What gives a report the exit status 1. */
enum fatbin_fail_on {
    FATBIN_FAIL_ON_ANY = 0,
    FATBIN_FAIL_ON_CANNOT_RUN = 1, /* Not so a module that only needs JIT. */
    FATBIN_FAIL_ON_NEVER = 2,
};

/* Zero the struct, then set `size` to its sizeof. Zero or NULL chooses a field's default.
 * Lists end with NULL. */
struct fatbin_options {
    size_t size;
    const char *targets; /* "sm_120", "8.6;12.0", "rtx5090", "native". */
    const char *output;  /* Default: replace each file, and put a package beside its original. */
    const char *cache_dir;
    const char *const *ptxas;    /* Default: every ptxas that can be found. */
    const char *const *loaders;  /* "NAME:ARGUMENT": more functions that take a fatbin. */
    const char *const *excludes; /* Globs of files to leave alone. */
    struct fatbin_callbacks callbacks;
    uint64_t flags;            /* Of enum fatbin_flag. */
    uint64_t max_memory;       /* Bytes for all ptxas processes together. */
    uint32_t jobs;             /* Default: every core that the process may use. */
    uint32_t oldest_driver;    /* Such as 535: rules out a ptxas whose output it cannot load. */
    uint64_t timeout_seconds;  /* For one run of ptxas. Default: no limit. */
    const char *build_tag;     /* For wheels. Default: the next number, and "fatpatch". */
    const char *local_version; /* For wheels, instead of a build tag: what follows the "+". */
    const char *kernel;        /* A glob: extract only the entries that hold such a kernel. */
    const char *libdevice;     /* For packing IR. Default: the one near the chosen ptxas. */
    uint64_t max_age_seconds;  /* For cleaning the cache. */
    uint64_t max_cache_size;   /* The same, in bytes. */
    const char *const *read_caches; /* Read after `cache_dir`, and never written. */
    uint32_t shard;       /* From 1: compile only this share into the cache, and write no output. */
    uint32_t shard_count; /* Of equal shares. */
    uint64_t split_compile;  /* Threads for ptxas on a large module; 0 to have them chosen. */
    uint64_t fail_on;        /* An enum fatbin_fail_on. */
    const char *sidecar_dir; /* Default: fatpatch-sidecar in the environment or directory. */
    const char *baseline; /* For checking: only what got worse than this file says is a finding. */
    const char *write_baseline; /* For checking: record what each package serves in this file. */
    const char *html;           /* For checking: write the report to this file as one page. */
    const char *site; /* A file of partitions, in place of `targets` and `oldest_driver`. */
    const char *const
        *used;          /* Records of use: only their modules are compiled, and set a status. */
    const char *record; /* For recording: the directory of the record. */
    uint64_t pid;       /* For recording: a process that is running already. */
    const char *const *ignored; /* The names of findings that are accepted, and so are no faults. */
    uint64_t kept_revisions; /* Of each package in a mirror, beside its original. Default: all. */
};

/* ---- Reports ---- */

enum fatbin_outcome {
    FATBIN_ALREADY_SERVED = 0,
    FATBIN_WILL_COMPILE = 1, /* In a dry run, or where an error stopped the work. */
    FATBIN_COMPILED = 2,
    FATBIN_CACHED = 3,
    FATBIN_CANNOT = 4,
};

/* What the driver does with a module on a GPU. */
enum fatbin_behaviour {
    FATBIN_RUNS_NATIVELY = 0,
    FATBIN_NEEDS_JIT = 1,
    FATBIN_CANNOT_RUN = 2,
    FATBIN_BEHAVIOUR_UNKNOWN = 3, /* It has an entry of a kind that libfatbin does not know. */
};

enum fatbin_reason {
    FATBIN_REASON_HAS_SASS = 0,
    FATBIN_REASON_HAS_PTX = 1,
    FATBIN_REASON_NO_PTX = 2,
    FATBIN_REASON_PTX_FOR_NEWER_GPU = 3,
    FATBIN_REASON_PTX_FOR_ONE_GPU = 4,
    FATBIN_REASON_LTO_IR_ONLY = 5,
    FATBIN_REASON_PTX_UNREADABLE = 6,
    FATBIN_REASON_UNKNOWN_OPTION = 7,
    FATBIN_REASON_PTX_TOO_NEW = 8,
    FATBIN_REASON_PTXAS_REFUSED = 9,
    FATBIN_REASON_DEVICE_LINK = 10,
    FATBIN_REASON_UNPROVED_REFERENCE = 11,
    FATBIN_REASON_EXPORTED = 12,
    FATBIN_REASON_NO_REFERENCE = 13,
    FATBIN_REASON_OUT_OF_REACH = 14,
    FATBIN_REASON_UNSUPPORTED_FILE = 15,
    FATBIN_REASON_SIGNED = 16,
    FATBIN_REASON_RETARGETED = 17,
    FATBIN_REASON_LOWERED = 18,
    FATBIN_REASON_VARIANT = 19,
    FATBIN_REASON_DRIVER_TOO_OLD = 20,
    FATBIN_REASON_NO_LINKER = 21,
    FATBIN_REASON_LINK_REFUSED = 22,
    FATBIN_REASON_PERHAPS_VARIANT = 23,
    FATBIN_REASON_GPU_DROPPED = 24,
    FATBIN_REASON_EMPTY = 25,
    FATBIN_REASON_UNKNOWN_ENTRY = 26,
    FATBIN_REASON_PERHAPS_RELOCATABLE = 27,
    FATBIN_REASON_LINKER_MAY_BE_OLDER = 28,
    FATBIN_REASON_FAULTY_PTXAS = 29,
    FATBIN_REASON_TOO_LARGE = 30,
    FATBIN_REASON_PTX_MISSING = 31,
    FATBIN_REASON_OUTSIDE = 32,
    FATBIN_REASON_PACKAGE_CACHE = 33,
    FATBIN_REASON_SIGNED_ARCHIVE = 34,
    FATBIN_REASON_INDEXED = 35,
    FATBIN_REASON_PTX_TEXT = 36,
    FATBIN_REASON_NOT_STORABLE = 37,
    FATBIN_REASON_NOT_LINKED = 38,
    FATBIN_REASON_EMBEDDED = 39,
    FATBIN_REASON_OPTIX = 40,
    FATBIN_REASON_OFFLOAD = 41,
    FATBIN_REASON_JIT_OPTIONS = 42,
    FATBIN_REASON_LACKS_INSTRUCTION = 43,
    FATBIN_REASON_IN_REPOSITORY = 44,
    FATBIN_REASON_NAMED_BY_HASH = 45,
    FATBIN_REASON_BUNDLED = 46,
    FATBIN_REASON_NO_SOUND_PTXAS = 47,
    FATBIN_REASON_IN_STORE = 48,
    FATBIN_REASON_PERHAPS_UNSEEN = 49,
    FATBIN_REASON_UNUSED = 50,
    FATBIN_REASON_GENERATED = 51,
    FATBIN_REASON_DRIVER_REFUSED = 52,
    FATBIN_REASON_LINKED_VARIANT = 53,
    FATBIN_REASON_LINKED_BY_PROGRAM = 54,
    FATBIN_REASON_PERHAPS_RUNS = 55,
};

struct fatbin_reason_info {
    const char *name;        /* Stable, for scripts: "no-ptx". */
    const char *explanation; /* What is the matter, as a phrase. */
    const char *remedy;      /* NULL where nothing is wrong. */
};

struct fatbin_verdict {
    enum fatbin_outcome outcome;
    enum fatbin_reason reason;
    enum fatbin_behaviour before;
    enum fatbin_behaviour after; /* Once what was, or would be, compiled is in the file. */
    uint64_t ptx_size;           /* Of the PTX that the driver, or we, would compile; else 0. */
    const char *detail;          /* May be NULL. */
    double compile_seconds;      /* A rough guess for that PTX, on one core. */
    size_t empty_kernel_count; /* Kernels whose body is empty in the PTX that serves the target. */
    const char *const *empty_kernels;
    enum fatbin_behaviour result; /* `after` if the file was written, or would be; else `before`. */
    bool in_sidecar; /* Its machine code is, or would be, in the input's sidecar store. */
};

enum fatbin_linkage {
    FATBIN_STANDALONE = 0, /* In a .fatbin file. */
    FATBIN_WRAPPED = 1,    /* Registered with the CUDA runtime through a wrapper record. */
    FATBIN_BARE = 2,       /* Handed to the driver by the file's own code. */
    FATBIN_DEVICE_LINK = 3,
    FATBIN_LINK_MEMBER = 4, /* Listed on its own only where its link is not known. */
    FATBIN_TEXT = 5,        /* PTX text outside any fatbin. */
    FATBIN_LOOSE_CUBIN = 6, /* A cubin outside any fatbin. */
};

enum fatbin_entry_kind {
    FATBIN_ENTRY_OTHER = 0,
    FATBIN_ENTRY_PTX = 1,
    FATBIN_ENTRY_CUBIN = 2,
    FATBIN_ENTRY_LTO_IR = 3,
};

/* A module's code in one form, for one architecture. */
struct fatbin_entry {
    enum fatbin_entry_kind kind;
    const char *arch;       /* "sm_90a" */
    uint32_t major_version; /* Of PTX; for a cubin, 1 and its ELF ABI version. */
    uint32_t minor_version;
    uint64_t stored_size; /* With its header. */
    uint64_t size;        /* Decompressed. */
    const char
        *compression;       /* "none", "lz4", "zstd", "zlib", "gzip", "bzip2", "xz" or "unknown". */
    const char *options;    /* For ptxas; may be NULL. */
    const char *identifier; /* Mostly the source file; may be NULL. */
    const char *added_with; /* The version of ptxas, if fatpatch added the entry; else NULL. */
    const char *extracted_to; /* NULL unless fatbin_extract wrote it, or would. */
    size_t kernel_count;      /* 0 without FATBIN_LIST_KERNELS. */
    const char *const *kernels;
};

struct fatbin_module {
    uint64_t offset; /* Of its fatbin in the input file. */
    uint64_t size;
    enum fatbin_linkage linkage;
    const struct fatbin_verdict *const *verdicts; /* One for each of the report's targets. */
    /* The rest is filled in by fatbin_list, fatbin_extract and fatbin_pack only. */
    size_t entry_count;
    const struct fatbin_entry *const *entries;
    size_t member_count; /* Of a device link. Members have no verdicts. */
    const struct fatbin_module *const *members;
    bool is_unloaded; /* It is listed, but is no module: no driver is given it by itself. */
};

enum fatbin_action {
    FATBIN_UNCHANGED = 0,
    FATBIN_WRITTEN = 1,
    FATBIN_WOULD_WRITE = 2,
    FATBIN_COPIED = 3,
    FATBIN_WITHHELD = 4, /* By FATBIN_STRICT. */
    FATBIN_EXCLUDED = 5,
    FATBIN_DUPLICATE = 6, /* Another name for an earlier input. */
    FATBIN_FAILED = 7,
    FATBIN_SKIPPED = 8, /* By FATBIN_SKIP_EXISTING. */
    FATBIN_STORED = 9,  /* It is unchanged, but its sidecar store was written. */
};

/* What fatbin_prune does to a file. Sizes are of entries, as stored. */
struct fatbin_pruning {
    uint64_t dropped_size;     /* Cut out or zeroed; or that would be. */
    uint64_t left_size;        /* Not needed, but something may still read it. */
    bool refused;              /* Instead, it is left because the file cannot be changed. */
    enum fatbin_reason reason; /* Why, if so. */
    const char *detail;        /* May be NULL. */
    const char *lost_gpus;     /* Those that lose code which they ran: "sm_60, sm_70"; or NULL. */
};

/* The verdict on a set of modules, from the best to the worst. */
enum fatbin_grade {
    FATBIN_GRADE_NO_CODE = 0,
    FATBIN_GRADE_NATIVE = 1,
    FATBIN_GRADE_LACKING = 2, /* They run natively, but lack something that was asked for. */
    FATBIN_GRADE_UNKNOWN = 3,
    FATBIN_GRADE_JIT = 4,
    FATBIN_GRADE_CANNOT_RUN = 5,
    FATBIN_GRADE_FAULTY = 6, /* Some have code from a faulty ptxas. */
};

/* Modules, counted for one target. */
struct fatbin_totals {
    /* By their result. Each module is in one of these six, or in `unused`. */
    size_t served;
    size_t needs_jit;
    size_t cannot_run;
    size_t unknown;
    size_t variants; /* Not for this GPU's driver: for other GPUs, or for a linker. */
    size_t empty;
    /* By their outcome. */
    size_t already_served;
    size_t will_compile;
    size_t compiled;
    size_t cached;
    size_t cannot;

    size_t left;    /* Those that lack something that was asked for. */
    size_t fixable; /* Those of them that fatbin_add_arch would serve, if need be from a store. */
    size_t faulty; /* Served by a cubin from a faulty ptxas, which fatbin_add_arch would replace. */
    size_t empty_kernels;
    uint64_t jit_ptx_size; /* That the driver will still compile. */
    double jit_seconds;
    size_t in_sidecar; /* Of those that are served. */
    enum fatbin_grade grade;
    size_t unused; /* They lack machine code, but are in no record of use that was given. */
};

/* One library, executable or .fatbin. */
struct fatbin_file {
    const char *path;   /* As it was given, or from the root of its package or directory. */
    const char *format; /* "elf", "pe", "coff" or "fatbin"; "ptx" or "cubin" for loose code. */
    enum fatbin_action action;
    uint64_t size_before;
    uint64_t size_after;    /* Equals size_before unless written. */
    uint32_t oldest_driver; /* That can load the result on every target; 0 if unknown. */
    size_t module_count;
    const struct fatbin_module *const *modules;
    bool nvidia; /* It is one of NVIDIA's own libraries. */
    /* Not so an excluded file, one of NVIDIA's in a package, an installed static library or
     * profiler's library, or a little PTX text. */
    bool sets_status;
    const struct fatbin_pruning *pruning; /* NULL unless fatbin_prune examined it. */
    const char *parent; /* The path of the archive that holds it; NULL if that is the input. */
    const struct fatbin_totals *const *totals; /* One for each of the report's targets. */
    bool has_finding; /* It is a cause of exit status 1, or would be with FATBIN_FAIL_ON_ANY. */
    /* From fatbin_check, the installed package of a file that lacks code, and with `html` of any
     * file; or NULL. */
    const char *package;
};

/* A command for the user to run next. */
struct fatbin_step {
    const char *purpose;
    const char *const *arguments; /* A NULL follows them. */
    bool for_cmd; /* It is for Windows's cmd, which expands the %NAME% in its arguments. */
};

/* What a fault that doctor found does to a program. */
enum fatbin_effect {
    FATBIN_EFFECT_UNSTATED = 0,
    FATBIN_EFFECT_FAILS = 1,
    FATBIN_EFFECT_MAY_FAIL = 2,
    FATBIN_EFFECT_SLOWS = 3, /* It causes no error. */
};

/* What fatbin_verify or fatbin_doctor found. */
/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): fields are only added at the end. */
struct fatbin_finding {
    const char *name;    /* Stable, for scripts: "no-kernel-image". */
    bool is_fault;       /* Otherwise it only informs, or says what could not be told. */
    const char *target;  /* The GPU that it is about; NULL for any. */
    const char *summary; /* What is the matter, as a sentence. */
    const char *symptom; /* The message that the user has probably seen; may be NULL. */
    size_t evidence_count;
    const char *const *evidence;
    const char *remedy; /* May be NULL. */
    size_t step_count;
    const struct fatbin_step *const *steps;
    enum fatbin_effect effect;
    bool is_ignored;
};

/* What may hold GPU code, and was not looked into. */
struct fatbin_unexamined {
    const char *path; /* These two are as in a file. */
    const char *parent;
    const char *cause;
    const char *remedy;
};

/* An environment or a path that uses a sidecar store. */
struct fatbin_root {
    const char *path;     /* NULL if its manifest cannot be read. */
    const char *state;    /* "present", "gone", "out-of-reach" or "damaged". */
    const char *manifest; /* The file in the store that describes it. */
    const char *written;  /* When that last changed, as in "2026-12-31T12:00:00Z"; or NULL. */
    size_t target_count;
    const char *const *targets;
    size_t ptxas_count;
    const char *const *ptxas_versions;
    uint32_t oldest_driver; /* That loads all its code; 0 if it has none. */
    size_t file_count;
    uint64_t size; /* Of the stored code that it needs, which other roots may share. */
};

/* A path that the caller gave, or a package, archive or environment found under one. */
struct fatbin_input {
    const char *path;
    const char *kind; /* "file", "wheel", "conda", "zip", "tar", "directory" and so on; or NULL. */
    const char *output; /* NULL unless a result is there, or would be. */
    enum fatbin_action action;
    enum fatbin_status status;
    const char *error; /* NULL when status is FATBIN_OK. */
    size_t file_count;
    const struct fatbin_file *const *files; /* Of a package or directory, those with GPU code. */
    const char *output_sha256;              /* In hex; NULL unless the output is a single file. */
    size_t note_count;
    const char *const *notes;
    size_t step_count;
    const struct fatbin_step *const *steps;
    bool incomplete; /* It may hold GPU code that was not examined; the notes say where. */
    size_t finding_count;
    const struct fatbin_finding *const *findings;
    const char *parent; /* The path of the input that it was found in; or NULL. */
    size_t unexamined_count;
    const struct fatbin_unexamined *const *unexamined;
    bool has_finding;         /* As in a file. */
    const char *error_cause;  /* The two parts of `error`. */
    const char *error_remedy; /* NULL where there is none to give. */
    const char *sidecar;      /* The directory of its store; NULL if it has none. */
    /* One for each of the report's targets. They leave out the modules that set no status. */
    const struct fatbin_totals *const *totals;
    size_t root_count; /* These three are of an input whose kind is "store". */
    const struct fatbin_root *const *roots;
    uint64_t store_size;
};

struct fatbin_ptxas {
    const char *path;
    const char *version; /* "12.9.86" */
    bool chosen;
    const char *fault; /* How it is known to miscompile what it was chosen for; else NULL. */
};

struct fatbin_cache {
    const char *directory;
    uint64_t entries; /* In the cache, after the call. */
    uint64_t size;
    uint64_t affected_entries; /* Removed, exported or imported; or that would be. */
    uint64_t affected_size;
    uint64_t damaged_entries; /* Met on the way, and neither exported nor imported. */
    uint64_t limit;           /* Of its size. */
    uint64_t hits;            /* Runs of ptxas that it has spared, over its life. */
    uint64_t misses;
    double saved_seconds; /* About the processor time of the hits. */
};

/* Counts are of distinct runs of ptxas. */
struct fatbin_shard {
    uint32_t number;
    uint32_t count;
    uint64_t all_jobs; /* Of all shards together. */
    uint64_t jobs;     /* Of this one. Those that ptxas refused are neither of the next two. */
    uint64_t compiled;
    uint64_t cached;
};

enum fatbin_load_result {
    FATBIN_NOT_TRIED = 0, /* It is for a linker, and is never loaded on its own. */
    FATBIN_LOADED = 1,
    FATBIN_REFUSED = 2,
    FATBIN_CRASHED = 3, /* Or the driver timed out. */
};

/* What the driver did with one module, with JIT disabled. */
struct fatbin_load {
    const char *input; /* These three are as in an input, a file and a module. */
    const char *file;
    uint64_t offset;
    enum fatbin_load_result result;
    const char *error;      /* The driver's; may be NULL. */
    const char *added_with; /* The version of ptxas, if fatpatch added the cubin; else NULL. */
    bool in_sidecar;
    size_t compared_kernels; /* With those that JIT gives. */
    size_t differing_kernels;
};

struct fatbin_gpu {
    const char *name;
    const char *arch;
    const char *cuda_version; /* The newest that the driver supports: "12.8". */
    uint32_t driver;          /* Such as 570; 0 if unknown. */
    size_t ptxas_count;
    const char *const *ptxas_versions; /* Of the cubins that fatpatch added. */
    size_t load_count;
    const struct fatbin_load *const *loads;
    size_t loaded; /* Totals of the loads. */
    size_t refused;
    size_t crashed;
    size_t compared_kernels;
    size_t differing_kernels;
};

/* What a record of use holds, with that of earlier runs. */
struct fatbin_usage {
    uint64_t modules;
    uint64_t generated; /* Those of them that lay in no file. */
    uint64_t ptx_size;
    double cpu_seconds;        /* A rough guess for compiling them for one GPU. */
    uint64_t with_jit_options; /* No store can serve these two. */
    uint64_t linked;
    bool has_whole_libraries; /* A system did not show which pages were read. */
};

/* What a dry run expects of the real one. Equal modules count once. */
struct fatbin_estimate {
    uint64_t jobs;   /* Runs of ptxas. */
    uint64_t cached; /* Of those. */
    double cpu_seconds;
    uint64_t disk_size; /* That outputs and sidecar stores take more. */
    double seconds;     /* On the cores that this run may use. */
};

/* One thing that fatbin_fix does, or would do. */
struct fatbin_measure {
    const char *kind; /* "set", "copy", "fetch", "record" or "compile". */
    const char *text; /* As an instruction: "set CUDA_CACHE_MAXSIZE to 4294967296". */
};

struct fatbin_fix {
    bool is_done; /* Otherwise it is a plan. */
    size_t measure_count;
    const struct fatbin_measure *const *measures;
    size_t cured_count; /* The findings that are gone, or would be. The input has the others. */
    const struct fatbin_finding *const *cured;
    uint64_t nvidia_modules; /* FATBIN_INCLUDE_NVIDIA would serve these too, in about this time. */
    double nvidia_seconds;
    const char *record;           /* Where the command is to be recorded; or NULL. */
    const char *const *variables; /* For that command, as "NAME=VALUE". A NULL follows them. */
};

struct fatbin_partition {
    const char *name; /* Without a site, that of the target. */
    const char *target;
    uint32_t driver; /* 0 if none was given. */
};

struct fatbin_row {
    const char *path; /* Of the input; NULL for the total. */
    bool incomplete;  /* It failed, or not all of it was examined. */
    /* The input's totals, for each partition. */
    const struct fatbin_totals *const *cells;
    size_t package_count;
    const char *const *packages; /* Or files, that have something left; the worst first. */
};

struct fatbin_table {
    size_t partition_count;
    const struct fatbin_partition *const *partitions;
    size_t row_count;
    const struct fatbin_row *const *rows;
    const struct fatbin_row *total;
};

struct fatbin_report {
    enum fatbin_status status; /* Of the run as a whole; each input has its own. */
    const char *error;         /* NULL when status is FATBIN_OK. */
    size_t target_count;
    const char *const *targets; /* "sm_120", in ascending order. */
    size_t ptxas_count;
    const struct fatbin_ptxas *const *ptxas; /* Empty when nothing needed compiling. */
    size_t input_count;
    const struct fatbin_input *const *inputs;
    const struct fatbin_cache *cache; /* NULL unless from a fatbin_cache_ function. */
    const struct fatbin_shard *shard; /* NULL unless a shard was compiled. */
    const char *error_cause;          /* As in an input. */
    const char *error_remedy;
    const char *command; /* "add-arch" */
    bool dry_run;
    int exit_status; /* The command line's: 0, 1 for a finding, 2 for an error, or 130. */
    const struct fatbin_gpu *gpu; /* NULL without FATBIN_ON_GPU. */
    size_t part_count;
    const struct fatbin_report *const
        *parts;                       /* A run for each of a site's drivers, or each request. */
    const struct fatbin_table *table; /* From a check of a site or of several environments. */
    const struct fatbin_estimate *estimate; /* From a dry run of add-arch or sync. */
    size_t remark_count; /* What else the user should know after add-arch. None is a fault. */
    const struct fatbin_finding *const *remarks;
    const struct fatbin_usage *usage; /* From fatbin_record. */
    const struct fatbin_fix *fix;     /* From fatbin_fix. */
};

/* ---- Functions ---- */

/* Each of these returns NULL only when memory runs out at the start. `paths` ends with NULL. A file
 * is replaced whole or not at all, and one failed input does not stop the others. The caller should
 * ignore SIGXFSZ, so that a file-size limit is an error in the report, and must not ignore SIGCHLD.
 * Inputs are mapped, so one that another program truncates during the call raises SIGBUS. */

/* Compiles the PTX in `paths` for the targets and writes the SASS back. */
FATBIN_API struct fatbin_report *fatbin_add_arch(const char *const *paths,
                                                 const struct fatbin_options *options);
/* Plans as fatbin_add_arch does, but needs no ptxas and writes nothing. */
FATBIN_API struct fatbin_report *fatbin_check(const char *const *paths,
                                              const struct fatbin_options *options);
/* Describes each module's entries. */
FATBIN_API struct fatbin_report *fatbin_list(const char *const *paths,
                                             const struct fatbin_options *options);
/* Writes entries as files under `output`. Targets, if given, choose the architectures. */
FATBIN_API struct fatbin_report *fatbin_extract(const char *const *paths,
                                                const struct fatbin_options *options);
/* Checks fatbins, cubins and the hashes of packages. Faults are findings. */
FATBIN_API struct fatbin_report *fatbin_verify(const char *const *paths,
                                               const struct fatbin_options *options);
/* Diagnoses environments without running them. The default target is the GPU that is here. */
FATBIN_API struct fatbin_report *fatbin_doctor(const char *const *paths,
                                               const struct fatbin_options *options);
/* Plans all that fatpatch can do for one environment, and with FATBIN_CONFIRMED does it. The
 * default target is the GPU that is here. With `will_record` it compiles nothing: record a program
 * as the report's `fix` says, and call it again with that record in `used`. */
FATBIN_API struct fatbin_report *fatbin_fix(const char *const *paths, bool will_record,
                                            const struct fatbin_options *options);
/* Drops the code that the targets never run. */
FATBIN_API struct fatbin_report *fatbin_prune(const char *const *paths,
                                              const struct fatbin_options *options);
/* Undoes fatbin_add_arch, byte for byte. */
FATBIN_API struct fatbin_report *fatbin_restore(const char *const *paths,
                                                const struct fatbin_options *options);
/* Finds where environments no longer have what their fatpatch.toml asks for. */
FATBIN_API struct fatbin_report *fatbin_drift(const char *const *paths,
                                              const struct fatbin_options *options);
/* Makes that true again. */
FATBIN_API struct fatbin_report *fatbin_sync(const char *const *paths,
                                             const struct fatbin_options *options);
/* Makes `output` a patched mirror of a conda channel or a directory of wheels, with its indexes. */
FATBIN_API struct fatbin_report *fatbin_mirror(const char *const *paths,
                                               const struct fatbin_options *options);
/* Builds the fatbin `output` from files of LLVM IR, PTX or cubins. The report lists that output. */
FATBIN_API struct fatbin_report *fatbin_pack(const char *const *paths,
                                             const struct fatbin_options *options);

/* Starts a program with that sidecar store, and with these "NAME=VALUE" too, which end with NULL.
 * Gives its process's number, or 0. */
typedef uint32_t fatbin_start(void *context, const char *store, const char *const *variables);
/* Adds what a process and its descendants use to the directory `record`, until it ends or the
 * caller cancels. The process is the one that `start` gives, or with a NULL for that, `pid`. The
 * caller still has to wait for its child. */
FATBIN_API struct fatbin_report *fatbin_record(fatbin_start *start, void *context,
                                               const struct fatbin_options *options);

FATBIN_API struct fatbin_report *fatbin_cache_info(const struct fatbin_options *options);
/* Removes the entries past `max_age_seconds`, then the oldest down to `max_cache_size`. With
 * neither, it removes all. */
FATBIN_API struct fatbin_report *fatbin_cache_clean(const struct fatbin_options *options);
/* Makes `max_cache_size` the limit that all later runs keep, and removes the oldest down to it. */
FATBIN_API struct fatbin_report *fatbin_cache_limit(const struct fatbin_options *options);
FATBIN_API struct fatbin_report *fatbin_cache_export(const char *archive,
                                                     const struct fatbin_options *options);
FATBIN_API struct fatbin_report *fatbin_cache_import(const char *archive,
                                                     const struct fatbin_options *options);

/* Gives 0 once it has taken all. */
typedef int fatbin_write(const char *data, size_t size, void *context);
/* Gives how many bytes it has put there: 0 at the end, and -1 for a failure. */
typedef int64_t fatbin_read(char *room, size_t size, void *context);

/* The archives end with NULL, and an export shares the entries out among them. The one that is
 * named
 * "-" goes through the function, unless that is NULL. */
FATBIN_API struct fatbin_report *fatbin_cache_export_many(const char *const *archives,
                                                          fatbin_write *write, void *context,
                                                          const struct fatbin_options *options);
FATBIN_API struct fatbin_report *fatbin_cache_import_many(const char *const *archives,
                                                          fatbin_read *read, void *context,
                                                          const struct fatbin_options *options);

/* Hands the report to `write` as one JSON document in ASCII, piece by piece. False if `write`
 * gave other than 0. */
FATBIN_API bool fatbin_report_write_json(const struct fatbin_report *report,
                                         int (*write)(const char *text, size_t size, void *context),
                                         void *context);

/* Frees a report and all that it points to. Accepts NULL. */
FATBIN_API void fatbin_report_free(struct fatbin_report *report);

/* For `oldest_driver`, from "550.54", "CUDA 12.4", "JetPack 6.2" or Windows's "32.0.15.9174".
 * Returns 0 for a text that names no driver. */
FATBIN_API uint32_t fatbin_driver_from_text(const char *text);
/* Returns static text, or NULL for a value that is no reason. */
FATBIN_API const struct fatbin_reason_info *fatbin_reason_info(enum fatbin_reason reason);

FATBIN_API const char *fatbin_version(void);

#ifdef __cplusplus
}
#endif

#endif
