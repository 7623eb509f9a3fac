/* Stands in for cuBLAS, with the module of wrapper.S, or with BARE for cuFFT, with that of
 * blobs.S. Each hands its module to the driver, and computes nothing. */
int cuModuleLoadData(void **module, const void *image);

static void *module;

#ifdef BARE
extern const char first_blob[] __attribute__((visibility("hidden")));

int cufftPlan1d(void) {
    return cuModuleLoadData(&module, first_blob);
}

int cufftExecC2C(void) {
    return 0;
}
#else
extern const void *const wrapper[] __attribute__((visibility("hidden")));

int cublasCreate_v2(void) {
    return cuModuleLoadData(&module, wrapper[1]);
}

int cublasSgemm_v2(void) {
    return 0;
}

int cublasSscal_v2(void) {
    return 0;
}
#endif
