/* The compilers that make kernels while a program runs, where no patch reaches. */
#include "inspect/doctor/checks.h"
#include "inspect/doctor/loader.h"
#include "inspect/doctor/phrases.h"
#include "inspect/doctor/ptxas_search.h"

#define NO_PATCH "No patch reaches the kernels that it makes."

/* ptxas and NVRTC both hold the text that `ptxas --version` prints. */
static unsigned release_of(const char *path) {
    struct error ignored;
    struct mapping program;
    if (!file_map(path, &program, &ignored))
        return 0;
    unsigned release = version_after(program.bytes, "Cuda compilation tools, release ");
    file_unmap(&program);
    return release;
}

/* A program or library from one release of CUDA. */
struct compiler {
    const char *path;
    unsigned release;
    struct fact first; /* For the GPU. */
    struct fact dropped;
};

static struct compiler compiler_at(const char *path, const struct arch *gpu) {
    return (struct compiler){path, path ? release_of(path) : 0,
                             fact_about(FACT_FIRST_CUDA, gpu->number),
                             fact_about(FACT_CUDA_THAT_DROPPED, gpu->number)};
}

static bool is_too_old(const struct compiler *compiler) {
    return compiler->release && compiler->release < compiler->first.version;
}

static bool is_unfit(const struct compiler *compiler) {
    return is_too_old(compiler) ||
           (compiler->dropped.version && compiler->release >= compiler->dropped.version);
}

static void add_compiler(const struct survey *survey, struct finding *finding,
                         const struct compiler *compiler) {
    bool old = is_too_old(compiler);
    struct fact fact = old ? compiler->first : compiler->dropped;
    finding_add_evidence(finding, "%s is from CUDA %s", survey_shown(survey, compiler->path),
                         version_name(compiler->release).text);
    finding_add_evidence(finding, "CUDA %s %s this GPU, by %s", version_name(fact.version).text,
                         old ? "was the first to know" : "dropped", fact.source);
}

static const char *phrase_fit(struct survey *survey, const struct compiler *compiler) {
    return is_too_old(compiler) ? SURVEY_FORMAT(survey, "CUDA %s or later",
                                                version_name(compiler->first.version).text)
                                : SURVEY_FORMAT(survey, "a CUDA before %s",
                                                version_name(compiler->dropped.version).text);
}

static const char *phrase_ptxas_symptom(struct finding *finding) {
    return finding_text(finding, "\"Value '%s' is not defined for option 'gpu-name'\"",
                        finding->told.target);
}

static void add_ptxas_steps(struct survey *survey, struct finding *finding, const struct arch *gpu,
                            bool replaces_wheel) {
    const char *package = gpu ? ptxas_package_for(*gpu, 0) : NULL;
    if (package && replaces_wheel) {
        step_pip_install(survey, finding, "replace it", package);
    } else if (survey->conda && !(gpu && gpu->number < 50)) {
        bool needs_13 = package && strcmp(package, "nvidia-cuda-nvcc") == 0;
        step_conda_install(survey, finding, "install one in the environment",
                           needs_13 ? "cuda-nvcc-tools>=13" : "cuda-nvcc-tools=12.9");
    }
}

static void check_ptxas(struct survey *survey, const struct arch *gpu, const char *user,
                        const char *path) {
    struct compiler ptxas = compiler_at(path, gpu);
    if (path && !ptxas.release) {
        struct finding finding = survey_finding(survey, "ptxas-unknown", false, gpu);
        finding.told.summary = finding_text(
            &finding,
            "Whether the ptxas that %s will run knows this GPU cannot be told without running it.",
            user);
        finding_add_evidence(&finding, "%s does not hold its version; it may be a script",
                             survey_shown(survey, path));
        survey_report(survey, &finding);
    }
    if (!is_unfit(&ptxas))
        return;
    struct finding finding = survey_finding(survey, "ptxas-unfit", true, gpu);
    finding.told.summary =
        finding_text(&finding,
                     "The ptxas that %s will find first does not know this GPU. It compiles "
                     "kernels as it runs, and will fail or fall back on the driver.",
                     user);
    finding.told.symptom =
        finding_text(&finding, "%s, or \"ptxas does not support CC %u.%u\"",
                     phrase_ptxas_symptom(&finding), gpu->number / 10, gpu->number % 10);
    add_compiler(survey, &finding, &ptxas);
    const struct framework *tensorflow = &survey->frameworks[FRAMEWORK_TENSORFLOW];
    const char *wheel = ptxas_of_wheel(survey);
    bool from_wheel = wheel && file_is_same(file_info(wheel), file_info(path));
    bool path_helps =
        !from_wheel && (fact_holds(FACT_TENSORFLOW_PREFERS_PATH, tensorflow->version) ||
                        survey_find(survey, &survey->program_path, path_name(path)));
    finding.told.remedy =
        finding_text(&finding, "%s a ptxas from %s%s; the rest of CUDA can stay.",
                     path_helps ? "Put" : "Replace it with", phrase_fit(survey, &ptxas),
                     path_helps ? " first on PATH" : "");
    if (from_wheel || path_helps)
        add_ptxas_steps(survey, &finding, gpu, from_wheel);
    survey_report(survey, &finding);
}

static bool lacks_ptxas_on_windows(const struct survey *survey) {
    const struct framework *tensorflow = &survey->frameworks[FRAMEWORK_TENSORFLOW];
    return survey->windows && tensorflow->has_gpu_code &&
           fact_holds(FACT_TENSORFLOW_LACKS_PTXAS_ON_WINDOWS, tensorflow->version);
}

static bool tensorflow_runs_ptxas(const struct survey *survey) {
    const struct framework *tensorflow = &survey->frameworks[FRAMEWORK_TENSORFLOW];
    return survey->root && tensorflow->has_gpu_code &&
           fact_holds(FACT_TENSORFLOW_RUNS_PTXAS, tensorflow->version) &&
           !lacks_ptxas_on_windows(survey);
}

void check_ptxas_is_found(struct survey *survey) {
    const struct framework *tensorflow = &survey->frameworks[FRAMEWORK_TENSORFLOW];
    if (lacks_ptxas_on_windows(survey)) {
        struct fact fact = fact_about(FACT_TENSORFLOW_LACKS_PTXAS_ON_WINDOWS, tensorflow->version);
        struct finding finding = survey_finding(survey, "ptxas-not-on-windows", false, NULL);
        finding.told.summary =
            finding_text(&finding,
                         "%s makes a small kernel as it runs, cannot start ptxas on Windows, and "
                         "has the driver compile it. No patch removes the warning.",
                         tensorflow->title);
        finding.told.symptom = "\"Invoking ptxas not supported on Windows\", or \"Invoking GPU asm "
                               "compilation is supported on Cuda non-Windows platforms only\"";
        finding_add_evidence(&finding, "releases %s to %s do so, by %s",
                             version_name(fact.first).text, version_name(fact.last).text,
                             fact.source);
        finding.told.remedy = "Ignore the warning. A wait after it has another cause.";
        survey_report(survey, &finding);
    }
    if (!tensorflow_runs_ptxas(survey) || ptxas_of_tensorflow(survey))
        return;
    struct finding finding =
        survey_finding(survey, "ptxas-missing", survey->sees_search_paths, NULL);
    finding.told.summary = finding_text(
        &finding,
        "No ptxas was found where %s looks for one. It compiles kernels as it runs, and XLA fails "
        "without one.%s",
        tensorflow->title,
        survey->sees_search_paths ? "" : " The PATH that it will have cannot be seen from here.");
    finding.told.symptom = "\"Couldn't invoke ptxas\", or \"Failed to launch ptxas\"";
    finding_add_evidence(&finding, "there is none in the environment's programs, on PATH, or in "
                                   "the toolkit that it was built with");
    finding.told.remedy = "Put a ptxas that knows the GPU on PATH.";
    const arch_list *targets = &survey->run->targets;
    add_ptxas_steps(survey, &finding, targets->count ? &targets->items[targets->count - 1] : NULL,
                    !survey->conda &&
                        fact_holds(FACT_TENSORFLOW_FINDS_PTXAS_WHEEL, tensorflow->version));
    survey_report(survey, &finding);
}

/* XLA writes PTX for the newest GPU that it knows, which within a generation does no harm. */
static void check_xla(struct survey *survey, const struct arch *gpu) {
    const struct framework *tensorflow = &survey->frameworks[FRAMEWORK_TENSORFLOW];
    struct fact first = fact_about(FACT_FIRST_CUDA, gpu->number / 10 * 10);
    if (!tensorflow->has_gpu_code || !tensorflow->cuda || tensorflow->cuda >= first.version)
        return;
    struct finding finding = survey_finding(survey, "xla-too-old", false, gpu);
    finding.told.summary = finding_text(&finding,
                                        "The XLA compiler in %s is from before this GPU. " NO_PATCH
                                        " Only a run can tell whether they work.",
                                        tensorflow->title);
    finding.told.symptom = "a failure in a function with jit_compile, even after a patch";
    finding_add_evidence(
        &finding, "it was built with CUDA %s, and CUDA %s was the first to know this generation",
        version_name(tensorflow->cuda).text, version_name(first.version).text);
    finding.told.remedy = "If they fail, pass jit_compile=False to Keras and tf.function.";
    survey_report(survey, &finding);
}

/* PyTorch asks older NVRTCs, and CuPy any, only for PTX that they know. TensorFlow uses none. */
static void check_nvrtc(struct survey *survey, const struct arch *gpu) {
    bool has_torch = survey->frameworks[FRAMEWORK_TORCH].has_gpu_code;
    if (!has_torch && survey->frameworks[FRAMEWORK_TENSORFLOW].title)
        return;
    string_list libraries = loader_find_all(
        survey, "libnvrtc.so*:libnvrtc-[0-9a-f][0-9a-f][0-9a-f]*.so*:nvrtc64_*.dll", true);
    struct compiler nvrtc = {0};
    FOR_EACH (path, &libraries) {
        nvrtc = compiler_at(*path, gpu);
        if (!is_unfit(&nvrtc))
            return;
    }
    if (!libraries.count)
        return;
    bool fails = has_torch && fact_holds(FACT_TORCH_TRUSTS_NVRTC, nvrtc.release);
    struct finding finding = survey_finding(survey, "nvrtc-unfit", fails, gpu);
    finding.told.summary = finding_text(
        &finding,
        "NVRTC, which compiles kernels as a program runs, does not know this GPU. " NO_PATCH " %s",
        fails ? "PyTorch asks it for this GPU all the same."
              : "A program that asks it for an older GPU's PTX still works.");
    finding.told.symptom = "\"nvrtc: error: invalid value for --gpu-architecture (-arch)\"";
    add_compiler(survey, &finding, &nvrtc);
    finding.told.remedy = finding_text(&finding,
                                       "Install the NVRTC of %s. If that is another major version, "
                                       "it takes a framework that was built for it.",
                                       phrase_fit(survey, &nvrtc));
    const char *wheel =
        SURVEY_FORMAT(survey, "nvidia-cuda-nvrtc-cu%u", version_major(nvrtc.first.version));
    if (is_too_old(&nvrtc) && survey_package(survey, wheel, false))
        step_pip_install(survey, &finding, "upgrade it", wheel);
    survey_report(survey, &finding);
}

static void check_triton(struct survey *survey, const struct arch *gpu) {
    const struct package *triton = survey_package(survey, "triton pytorch-triton", false);
    unsigned version = triton ? version_parse(bytes_of_text(triton->version)) : 0;
    struct fact first = fact_about(FACT_FIRST_TRITON, gpu->number);
    struct compiler ptxas = compiler_at(survey->root ? ptxas_of_triton(survey, gpu) : NULL, gpu);
    bool is_old = version && version < first.version;
    if (!is_old && !is_unfit(&ptxas))
        return;
    struct finding finding = survey_finding(survey, "triton-unfit", true, gpu);
    finding.told.summary = "Triton, which torch.compile uses to make kernels as it runs, cannot "
                           "compile for this GPU. " NO_PATCH;
    finding.told.symptom = phrase_ptxas_symptom(&finding);
    if (is_unfit(&ptxas))
        add_compiler(survey, &finding, &ptxas);
    if (is_old) {
        finding_add_evidence(&finding, "Triton is %s, and %s was the first to know this GPU, by %s",
                             triton->version, version_name(first.version).text, first.source);
        finding.told.remedy = finding_text(
            &finding,
            "Install a PyTorch that comes with Triton %s or later, or do without torch.compile.",
            version_name(first.version).text);
    } else {
        finding.told.remedy = finding_text(
            &finding, "Set TRITON_PTXAS_PATH to a ptxas from %s, or do without torch.compile.",
            phrase_fit(survey, &ptxas));
    }
    survey_report(survey, &finding);
}

void check_compilers(struct survey *survey, const struct arch *gpu) {
    if (tensorflow_runs_ptxas(survey))
        check_ptxas(survey, gpu, survey->frameworks[FRAMEWORK_TENSORFLOW].title,
                    ptxas_of_tensorflow(survey));
    else if (survey->root && survey_package(survey, "jaxlib", false))
        check_ptxas(survey, gpu, "JAX", ptxas_of_wheel(survey));
    check_xla(survey, gpu);
    check_nvrtc(survey, gpu);
    check_triton(survey, gpu);
}
