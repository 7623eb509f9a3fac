#include "tree/nvidia.h"

#include "base/path.h"
#include "base/text.h"

/* A final * stands for the rest of a word: cuDNN and NPP come in many parts. */
static const char *const libraries[] = {
    "cublas",          "cublaslt",      "cublasmp",   "cuda",           "cudart",
    "cudnn",           "cudnn_adv*",    "cudnn_cnn*", "cudnn_engines*", "cudnn_graph",
    "cudnn_heuristic", "cudnn_ops*",    "cudss",      "cufft",          "cufftmp",
    "cufftw",          "cufile",        "cupti",      "curand",         "cusolver",
    "cusolvermg",      "cusolvermp",    "cusparse",   "cusparselt",     "custatevec",
    "cutensor*",       "nccl",          "nppc",       "nppi*",          "npps",
    "nvblas",          "nvcomp",        "nvcuda",     "nvcuvid",        "nvgraph",
    "nvinfer*",        "nvjitlink",     "nvjpeg*",    "nvperf_*",       "nvrtc*",
    "nvshmem*",        "nvtiff",        "nvvm",       "cudadevrt",      "culibos",
    "cusolver_lapack", "nvptxcompiler",
};

/* After its stem comes ".so.12", a hash as in "-3f2a.so", or on Windows "64_12.dll". */
static bool has_stem(struct bytes name, const char *stem) {
    size_t length = strcspn(stem, "*");
    if (!bytes_start_with(name, bytes_of(stem, length)))
        return false;
    struct bytes rest = bytes_from(name, length);
    (void)text_take(&rest, "_");
    return stem[length] || bytes_start_with(rest, bytes_of_text("static")) ||
           (rest.size && (is_digit(rest.data[0]) || is_one_of(rest.data[0], ".-")));
}

static bool is_library(const char *path, const char *stem, const char *windows_ending) {
    char lower[256] = {0};
    const char *file_name = path_name(path);
    for (size_t i = 0; file_name[i] && i < sizeof lower - 1; i++)
        lower[i] = to_lower(file_name[i]);
    /* A Python extension such as cublas.cpython-311-x86_64-linux-gnu.so is neither of these. */
    struct bytes name = bytes_of_text(lower);
    return (text_ends_with(lower, windows_ending) ||
            (text_take(&name, "lib") &&
             (text_contains(name, ".so") || text_ends_with(lower, ".a")))) &&
           has_stem(name, stem);
}

bool nvidia_library_is(const char *path, const char *stem) {
    return is_library(path, stem, ".dll");
}

/* CUPTI comes with a libcheckpoint, whose name says nothing. */
static bool lies_with_cupti(const char *path) {
    return strstr(path, "/cupti/") || strstr(path, "/CUPTI/") || strstr(path, "/cuda_cupti/");
}

bool nvidia_is_for_profiling(const char *path) {
    return (lies_with_cupti(path) && nvidia_library_is(path, "checkpoint")) ||
           nvidia_library_is(path, "cupti") || nvidia_library_is(path, "nvperf_*");
}

bool nvidia_owns(const char *path) {
    /* Where NVIDIA's wheels put their files. */
    if (strncmp(path, "nvidia/", strlen("nvidia/")) == 0 || strstr(path, "-packages/nvidia/"))
        return true;
    if (nvidia_is_for_profiling(path))
        return true;
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        if (is_library(path, libraries[i], text_ends_with(path, ".lib") ? ".lib" : ".dll"))
            return true;
    }
    return false;
}
