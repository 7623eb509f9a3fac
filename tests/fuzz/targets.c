#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>

static const struct {
    const char *name;
    fuzz_target *run;
    const char *magic; /* Keeps a target to one format. */
} targets[] = {
    {"fatbin", fuzz_fatbin, ""},
    {"ptx", fuzz_ptx, ""},
    {"cubin", fuzz_cubin, ""},
    {"rename", fuzz_rename, ""},
    {"elf", fuzz_object, "\177ELF"},
    {"pe", fuzz_object, "MZ"},
    {"zip", fuzz_zip, ""},
    {"tar", fuzz_tar, ""},
    {"python-record", fuzz_python_record, ""},
    {"conda-metadata", fuzz_conda_metadata, ""},
    {"conda-spec", fuzz_conda_spec, ""},
    {"patch-record", fuzz_patch_record, ""},
    {"cache-entry", fuzz_cache_entry, ""},
    {"cache-archive", fuzz_cache_archive, ""},
    {"rewrite", fuzz_rewrite, ""},
    {"elf-object", fuzz_rewrite, "\177ELF"},
    {"coff", fuzz_object, ""},
    {"ar", fuzz_ar, "!<"},
    {"loose-code", fuzz_loose_code, ""},
    {"ptx-text", fuzz_ptx_text, ""},
    {"sidecar-entry", fuzz_sidecar_entry, ""},
    {"sidecar-pack", fuzz_sidecar_pack, ""},
    {"sidecar-shape", fuzz_sidecar_shape, ""},
    {"manifest", fuzz_manifest, ""},
    {"preloads", fuzz_preloads, ""},
    {"loader-cache", fuzz_loader_cache, ""},
    {"usage", fuzz_usage, ""},
    {"provenance", fuzz_provenance, ""},
    {"toml", fuzz_toml, ""},
    {"baseline", fuzz_baseline, ""},
    {"mirror-state", fuzz_mirror_state, ""},
    {"json-members", fuzz_json_members, ""},
    {"gpu-names", fuzz_gpu_names, ""},
    {"layers", fuzz_layers, ""},
    {"image", fuzz_image, ""},
    {"squashfs", fuzz_squashfs, ""},
    {"program", fuzz_program, ""},
};

void fuzz_fail(const char *condition, const struct error *error) {
    fprintf(stderr, "broken: %s (%s)\n", condition, error->cause);
    abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *name = getenv("FUZZ_TARGET");
    struct error error = {.cause = "no error"};
    size_t i = 0;
    while (name && i < COUNT_OF(targets) && strcmp(name, targets[i].name) != 0)
        i++;
    REQUIRE(name && i < COUNT_OF(targets), &error);
    struct pool pool = {0};
    if (bytes_start_with(bytes_of(data, size), bytes_of_text(targets[i].magic)))
        targets[i].run(&pool, bytes_of(data, size), &error);
    pool_free(&pool);
    return 0;
}
