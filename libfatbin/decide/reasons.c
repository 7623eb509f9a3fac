#include "decide/reasons.h"

#include "base/bytes.h"

#define ANOTHER_BUILD "Install a build that supports this GPU, or build from source."
#define KEEP_JIT_CACHE                                                                             \
    "The driver compiles these at start-up; keep its cache (CUDA_CACHE_PATH) between runs."

static const struct {
    struct fatbin_reason_info info;
    unsigned traits;
    uint64_t consent; /* The flag with which the user accepts its risk. */
} rows[] = {
    [FATBIN_REASON_HAS_SASS] = {.info = {"has-sass", "already built for this GPU", NULL}},
    [FATBIN_REASON_HAS_PTX] = {.info = {"has-ptx", "PTX that compiles for this GPU", NULL}},
    [FATBIN_REASON_NO_PTX] = {.info = {"no-ptx", "no PTX to compile", ANOTHER_BUILD},
                              .traits = REASON_IS_FINAL | REASON_LACKS_CODE},
    [FATBIN_REASON_PTX_FOR_NEWER_GPU] =
        {.info =
             {"ptx-for-newer-gpu", "PTX only for newer GPUs",
              "--allow-lowering compiles it for this GPU, at a risk: the code may assume the newer "
              "GPU's resources, and CUB or Thrust in it may refuse to launch, so compare results "
              "with a "
              "CPU run. Or install a build that supports this GPU."},
         .traits = REASON_LACKS_CODE,
         .consent = FATBIN_ALLOW_LOWERING},
    [FATBIN_REASON_PTX_FOR_ONE_GPU] = {.info = {"ptx-for-one-gpu", "PTX tied to another GPU",
                                                "--allow-retarget compiles it for this GPU, at a "
                                                "risk: the source may have branched on "
                                                "the other GPU's features, so compare results with "
                                                "a CPU run. Or install a build that "
                                                "supports this GPU."},
                                       .traits = REASON_LACKS_CODE,
                                       .consent = FATBIN_ALLOW_RETARGET},
    [FATBIN_REASON_LTO_IR_ONLY] =
        {.info = {"lto-ir-only", "only LTO IR, which is linked at run time",
                  "Nothing can be compiled ahead. The library needs an nvJitLink "
                  "that knows this GPU."},
         .traits = REASON_IS_DOUBTFUL},
    [FATBIN_REASON_PTX_UNREADABLE] =
        {.info =
             {"ptx-unreadable",
              "PTX that is obfuscated or compressed in an "
              "unknown way",
              "If the program runs, it unpacks these itself and the driver compiles them; keep the "
              "driver's cache (CUDA_CACHE_PATH) between runs. If not, install a build that "
              "supports "
              "this GPU."}},
    [FATBIN_REASON_UNKNOWN_OPTION] =
        {.info = {"unknown-option", "a recorded ptxas option that is not known to be safe",
                  KEEP_JIT_CACHE " Please report the option."}},
    [FATBIN_REASON_PTX_TOO_NEW] =
        {.info = {"ptx-too-new", "PTX newer than any usable ptxas",
                  "Install a newer ptxas, or raise --driver, and run again."},
         .traits = REASON_AWAITS_TOOLCHAIN},
    [FATBIN_REASON_PTXAS_REFUSED] =
        {.info = {"ptxas-refused", "refused by ptxas",
                  "The driver will probably refuse these too. Try another "
                  "--ptxas, or install a build that supports this GPU."}},
    [FATBIN_REASON_DEVICE_LINK] =
        {.info =
             {"device-link", "relocatable device code whose members are uncertain",
              "If its members have PTX, the driver links them at start-up; keep its cache "
              "(CUDA_CACHE_PATH) between runs. If not, install a build that supports this GPU."}},
    [FATBIN_REASON_UNPROVED_REFERENCE] =
        {.info = {"unproved-reference", "used in a way that is not proved safe to redirect",
                  "If it goes to a function of the program's own that only "
                  "loads it, name that with --loader NAME:ARGUMENT. "
                  "Otherwise the driver compiles it at start-up."},
         .traits = REASON_STORE_CURES},
    [FATBIN_REASON_EXPORTED] = {.info = {"exported",
                                         "exported, so other files may depend on its size",
                                         KEEP_JIT_CACHE},
                                .traits = REASON_STORE_CURES},
    [FATBIN_REASON_NO_REFERENCE] =
        {.info = {"no-reference", "no reference found that could be redirected",
                  "If the program uses these, the driver compiles them at "
                  "start-up; keep its cache (CUDA_CACHE_PATH) between runs."},
         .traits = REASON_STORE_CURES},
    [FATBIN_REASON_OUT_OF_REACH] =
        {.info = {"out-of-reach", "a new copy would lie over 2 GiB from the code that uses it",
                  KEEP_JIT_CACHE},
         .traits = REASON_STORE_CURES},
    [FATBIN_REASON_UNSUPPORTED_FILE] =
        {.info = {"unsupported-file", "in a file that fatpatch cannot rewrite",
                  "Use an unmodified 64-bit build, or one that supports this "
                  "GPU."},
         .traits = REASON_STORE_CURES},
    [FATBIN_REASON_SIGNED] =
        {.info = {"signed", "in a signed file, whose signature any change would void",
                  "Some Windows policies (Smart App Control, WDAC) block unsigned "
                  "files. If yours do not, run again with --drop-signature."},
         .traits = REASON_STORE_CURES,
         .consent = FATBIN_DROP_SIGNATURE},
    [FATBIN_REASON_RETARGETED] =
        {.info = {"retargeted", "PTX that names one other GPU, compiled without that tie", NULL}},
    [FATBIN_REASON_LOWERED] = {.info = {"lowered", "PTX for a newer GPU, compiled for this one",
                                        NULL}},
    [FATBIN_REASON_VARIANT] = {.info = {"variant", "built for other GPUs",
                                        "NVIDIA's libraries choose their modules by GPU, as do "
                                        "programs that keep cubins outside "
                                        "fatbins, so these should never be loaded on this one."},
                               .traits = REASON_IS_HARMLESS | REASON_IS_FINAL | REASON_IS_VARIANT},
    [FATBIN_REASON_PERHAPS_VARIANT] =
        {.info = {"perhaps-variant",
                  "built for other GPUs, in a file that seems to choose its modules by GPU",
                  "The program probably never loads these on this GPU, but a part built with the "
                  "wrong flags looks the same. Only a run can tell."},
         .traits = REASON_IS_FINAL | REASON_IS_DOUBTFUL},
    [FATBIN_REASON_GPU_DROPPED] =
        {.info = {"gpu-dropped", "PTX from a CUDA that no longer knows this GPU",
                  "No ptxas takes both. Install a build that was made with an older CUDA."},
         .traits = REASON_IS_FINAL | REASON_LACKS_CODE},
    [FATBIN_REASON_DRIVER_TOO_OLD] =
        {.info = {"driver-too-old", "code that needs a newer driver",
                  "Upgrade the driver, or install a build for an older CUDA."}},
    [FATBIN_REASON_NO_LINKER] =
        {.info = {"no-linker", "relocatable device code, and no linker beside the ptxas",
                  "Install one, or give a full toolkit's --ptxas, and run again."},
         .traits = REASON_AWAITS_TOOLCHAIN},
    [FATBIN_REASON_LINK_REFUSED] =
        {.info = {"link-refused", "relocatable device code that did not link",
                  "The driver will probably fail to link it too. Try another "
                  "--ptxas, or install a build that supports this GPU."}},
    [FATBIN_REASON_EMPTY] = {.info = {"empty", "no kernel, and no data that a program uses", NULL},
                             .traits = REASON_IS_HARMLESS | REASON_IS_FINAL},
    [FATBIN_REASON_UNKNOWN_ENTRY] = {.info = {"unknown-entry",
                                              "code of a kind that this fatpatch does not know",
                                              "Only a run can tell whether the driver takes it. "
                                              "Upgrade fatpatch, and report the file."}},
    [FATBIN_REASON_PERHAPS_RELOCATABLE] =
        {.info =
             {"perhaps-relocatable",
              "code that may be for a device linker or for the driver, which need different cubins",
              "Build it with a cubin for any GPU beside the PTX, which shows its kind."}},
    [FATBIN_REASON_LINKER_MAY_BE_OLDER] =
        {.info = {"linker-may-be-older",
                  "relocatable code, and no ptxas as old as the linker that may read it",
                  "Name the ptxas of your linker's CUDA release with --ptxas, and run again."}},
    [FATBIN_REASON_FAULTY_PTXAS] =
        {.info = {"faulty-ptxas", "a cubin that fatpatch made with a faulty ptxas, compiled anew",
                  NULL},
         .traits = REASON_AWAITS_TOOLCHAIN},
    [FATBIN_REASON_TOO_LARGE] =
        {.info = {"too-large", "in a file that would grow past what Windows loads",
                  "Add fewer architectures, or first make room with 'fatpatch prune'."},
         .traits = REASON_STORE_CURES},
    [FATBIN_REASON_PTX_MISSING] = {.info = {"ptx-missing",
                                            "machine code, but not the PTX that +PTX asks for",
                                            "No patch adds PTX. Build it with that PTX."}},
    [FATBIN_REASON_OUTSIDE] = {.info = {"outside",
                                        "in a file outside the directory, which others may share",
                                        "Name the file itself to have it changed."},
                               .traits = REASON_STORE_CURES},
    [FATBIN_REASON_PACKAGE_CACHE] =
        {.info = {"package-cache", "in a package cache, which its installer relies on as it is",
                  "Patch the environments that were installed from it, or write copies with -o."}},
    [FATBIN_REASON_SIGNED_ARCHIVE] =
        {.info = {"signed-archive", "in a signed archive, whose signature any change would void",
                  "Run again with --drop-signature, and sign the result "
                  "yourself; or unpack it and patch that. For a container image, write a copy with "
                  "-o."},
         .consent = FATBIN_DROP_SIGNATURE},
    [FATBIN_REASON_INDEXED] =
        {.info = {"indexed", "in an archive that an index lists by its hash",
                  "Unpack or install it, and patch that. If the index is a file "
                  "beside it, write a copy with -o."}},
    [FATBIN_REASON_PTX_TEXT] =
        {.info = {"ptx-text", "PTX text, which has no room for machine code",
                  "--sidecar serves it from a store, once the file is installed."},
         .traits = REASON_STORE_CURES},
    [FATBIN_REASON_NOT_STORABLE] =
        {.info = {"not-storable", "in a file that is to stay as it is, and that no sidecar serves",
                  "A store serves only files on disk that a dynamically linked program loads. "
                  "Unpack or "
                  "install it first, or patch it."}},
    [FATBIN_REASON_NOT_LINKED] =
        {.info = {"not-linked", "in an object file, and can be served only once that is linked",
                  "Link it, and patch the library or the program."}},
    [FATBIN_REASON_EMBEDDED] =
        {.info = {"embedded", "in a binary that lies inside another, where it has no room to grow",
                  "--sidecar serves it from a store, once the file is installed."},
         .traits = REASON_STORE_CURES},
    [FATBIN_REASON_OPTIX] =
        {.info = {"optix", "PTX for OptiX, which ptxas cannot compile",
                  "OptiX compiles these itself; keep its cache (OPTIX_CACHE_PATH) between runs."}},
    [FATBIN_REASON_OFFLOAD] =
        {.info = {"offload",
                  "code that an OpenACC or OpenMP runtime links and loads by its own rules",
                  "Build it for this GPU. Until then the runtime has the driver compile its PTX; "
                  "keep the "
                  "driver's cache (CUDA_CACHE_PATH) between runs."}},
    [FATBIN_REASON_JIT_OPTIONS] =
        {.info =
             {"jit-options",
              "loaded with JIT options, which may change its code, and which a cubin would lose",
              "--sidecar sees the options as the program runs, and serves it unless they do. If "
              "you "
              "know that they do not, name the loader, as in --loader cuModuleLoadDataEx:2."}},
    [FATBIN_REASON_LACKS_INSTRUCTION] = {.info = {"lacks-instruction",
                                                  "PTX with an instruction that this GPU lacks",
                                                  ANOTHER_BUILD},
                                         .traits = REASON_IS_FINAL | REASON_LACKS_CODE},
    [FATBIN_REASON_IN_REPOSITORY] =
        {.info = {"in-repository", "in a version control system's own directory",
                  "Patch a copy that is checked out, or name the file and write a copy with -o."}},
    [FATBIN_REASON_NAMED_BY_HASH] =
        {.info =
             {"named-by-hash",
              "in a file that is named by its hash, which any change would make untrue",
              "Name the file and write a copy with -o, or serve it from a store with --sidecar."},
         .traits = REASON_STORE_CURES},
    [FATBIN_REASON_BUNDLED] =
        {.info = {"bundled", "in an archive that a program carries",
                  "Patch the libraries that the program was made from, and make it "
                  "again; or unpack it and patch that."}},
    [FATBIN_REASON_NO_SOUND_PTXAS] =
        {.info = {"no-sound-ptxas", "PTX that every ptxas here could miscompile for this GPU",
                  "Run again with a release of ptxas that has no known fault for this GPU. If the "
                  "driver loads none, upgrade it to 580 or later first."},
         .traits = REASON_AWAITS_TOOLCHAIN},
    [FATBIN_REASON_IN_STORE] =
        {.info = {"in-store", "in a file that a sidecar store serves only as it is",
                  "Run 'fatpatch restore', then prune, and then add-arch again."}},
    [FATBIN_REASON_PERHAPS_UNSEEN] =
        {.info = {"perhaps-unseen",
                  "in a sidecar store, but the file may hand it to the driver's linker",
                  "The store serves it only if it goes to a loader. Run the program with "
                  "FATPATCH_SIDECAR_SUMMARY=1 to see how many modules were served."}},
    [FATBIN_REASON_UNUSED] =
        {.info = {"unused", "not in the record of use",
                  "The driver compiles such a module if a program needs it after all. Record that "
                  "run too, or leave --used out."},
         .traits = REASON_IS_HARMLESS | REASON_IS_DOUBTFUL},
    [FATBIN_REASON_GENERATED] =
        {.info = {"generated", "generated by the program as it ran, and in none of its files",
                  "--sidecar serves it from a store."},
         .traits = REASON_STORE_CURES},
    [FATBIN_REASON_DRIVER_REFUSED] =
        {.info = {"driver-refused", "compiled, but this machine's driver did not load the result",
                  "These keep their PTX, so they work as before. Try another --ptxas, and report "
                  "this with the output of --json."}},
    [FATBIN_REASON_LINKED_VARIANT] =
        {.info = {"linked-variant", "NVIDIA's code for other GPUs, which is linked into this file",
                  "NVIDIA's libraries choose their modules by GPU, so these should never be loaded "
                  "on this one."},
         .traits = REASON_IS_HARMLESS | REASON_IS_FINAL | REASON_IS_VARIANT},
    [FATBIN_REASON_LINKED_BY_PROGRAM] =
        {.info = {"linked-by-program", "LTO IR, which the program links for itself",
                  "The driver is never given these as they are, and nothing can be compiled "
                  "ahead."},
         .traits = REASON_IS_HARMLESS | REASON_IS_FINAL | REASON_IS_VARIANT},
    [FATBIN_REASON_PERHAPS_RUNS] =
        {.info = {"perhaps-runs", "machine code for a related GPU, and no PTX",
                  "With an older driver it has run for some users, and failed for others. Try it, "
                  "or upgrade the driver."},
         .traits = REASON_IS_FINAL | REASON_IS_DOUBTFUL | REASON_LACKS_CODE},
};

_Static_assert(COUNT_OF(rows) <= 8 * sizeof(reason_set), "a reason_set has a bit for each reason");

const struct fatbin_reason_info *fatbin_reason_info(enum fatbin_reason reason) {
    return (size_t)reason < COUNT_OF(rows) ? &rows[reason].info : NULL;
}

bool reason_has(enum fatbin_reason reason, enum reason_trait trait) {
    return (rows[reason].traits & trait) != 0;
}

static enum fatbin_reason first_of(reason_set reasons) {
    return (enum fatbin_reason)__builtin_ctzll(reasons);
}

bool reasons_all_have(reason_set reasons, enum reason_trait trait) {
    for (; reasons; reasons &= reasons - 1) {
        if (!reason_has(first_of(reasons), trait))
            return false;
    }
    return true;
}

uint64_t reasons_consent(reason_set reasons) {
    uint64_t flags = 0;
    for (; reasons; reasons &= reasons - 1)
        flags |= rows[first_of(reasons)].consent;
    return flags;
}

bool reasons_all_take_consent(reason_set reasons) {
    for (; reasons; reasons &= reasons - 1) {
        if (!rows[first_of(reasons)].consent)
            return false;
    }
    return true;
}
