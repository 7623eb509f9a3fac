/* The doctor, for a caller that carries its cures out. */
#ifndef DOCTOR_DOCTOR_H
#define DOCTOR_DOCTOR_H

#include "doctor/prescription.h"

/* fatbin_doctor. It adds to the prescriptions, which have their pool. */
struct fatbin_report *doctor_prescribe(const char *const *paths,
                                       const struct fatbin_options *options,
                                       struct prescriptions *prescriptions);

#endif
