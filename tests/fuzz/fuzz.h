/* Each target takes any bytes, and aborts where a promise is broken. */
#ifndef FUZZ_H
#define FUZZ_H

#include "base/pool.h"

#define REQUIRE(condition, error) ((condition) ? (void)0 : fuzz_fail(#condition, error))
_Noreturn void fuzz_fail(const char *condition, const struct error *error);

/* Frees nothing in the pool. */
typedef void fuzz_target(struct pool *pool, struct bytes data, struct error *error);

fuzz_target fuzz_fatbin, fuzz_ptx, fuzz_cubin, fuzz_rename, fuzz_object, fuzz_zip, fuzz_tar,
    fuzz_python_record, fuzz_conda_metadata, fuzz_conda_spec, fuzz_patch_record, fuzz_cache_entry,
    fuzz_cache_archive, fuzz_rewrite, fuzz_ar, fuzz_loose_code, fuzz_ptx_text, fuzz_sidecar_entry,
    fuzz_layers, fuzz_image, fuzz_squashfs, fuzz_program, fuzz_sidecar_pack, fuzz_sidecar_shape,
    fuzz_manifest, fuzz_preloads, fuzz_loader_cache, fuzz_toml, fuzz_baseline, fuzz_mirror_state,
    fuzz_json_members, fuzz_gpu_names, fuzz_usage, fuzz_provenance;

/* libFuzzer's entry point. FUZZ_TARGET names the target. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct sidecar_pack;
void fuzz_merge(const struct sidecar_pack *pack, struct error *error);

#endif
