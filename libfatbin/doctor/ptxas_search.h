/* Which ptxas a framework will run, and where to get a better one. Each gives NULL for none. */
#ifndef DOCTOR_PTXAS_SEARCH_H
#define DOCTOR_PTXAS_SEARCH_H

#include "compile/demand.h"
#include "doctor/survey.h"

const char *ptxas_of_tensorflow(struct survey *survey);
/* Whether it finds one before it looks at PATH. */
bool ptxas_of_tensorflow_hides_path(struct survey *survey);
/* The one from NVIDIA's wheel, which JAX takes and newer TensorFlows fall back on. */
const char *ptxas_of_wheel(struct survey *survey);

/* What a framework asks of a ptxas for the GPU, which may be NULL. It takes none from after the
 * major version `newest_cuda`, unless that is 0. */
struct demand ptxas_demand(const struct survey *survey, const struct arch *gpu,
                           unsigned newest_cuda);
/* One from that wheel, PATH or a toolkit that meets the demand and is trusted. */
const char *ptxas_that_meets(struct survey *survey, struct demand demand);
/* Adds the step that installs the wheel for the demand, and gives its ptxas. */
const char *ptxas_install(struct survey *survey, struct finding *finding, struct demand demand);
/* "a ptxas from CUDA 13.5 or later". Adds evidence if that has a fault, or needs a later driver. */
const char *ptxas_to_prescribe(struct survey *survey, struct finding *finding,
                               struct demand demand);

#endif
