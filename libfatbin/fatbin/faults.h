/* The ways in which releases of ptxas are known to give wrong results with no error. */
#ifndef FATBIN_FAULTS_H
#define FATBIN_FAULTS_H

#include "base/digest.h"
#include "fatbin/instructions.h"
#include "fatbin/release.h"

/* One bit for each known fault. */
typedef unsigned fault_set;

fault_set faults_of_ptxas(struct ptxas_version version, struct arch target);
/* Those that the driver's own compiler is sure to have. None if the driver is 0. */
fault_set faults_of_jit(unsigned driver, struct arch target);
/* Adds those that the PTX cannot meet. */
bool faults_find_avoided(const struct entry *ptx, struct arch target, fault_set *avoided,
                         struct error *error);

/* How that ptxas can miscompile code for the target, as a phrase; NULL if it is sound. */
const char *ptxas_fault(struct ptxas_version version, struct arch target);

/* For a verdict that is remembered, and that holds only until another fault becomes known. */
void faults_add_to_hash(struct hasher *hasher);

#endif
