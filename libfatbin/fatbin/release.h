/* CUDA's releases, and the drivers that came with them. */
#ifndef FATBIN_RELEASE_H
#define FATBIN_RELEASE_H

#include "base/pool.h"
#include "fatbin/arch.h"

/* 8.8 is 808, so that versions compare as numbers. */
#define PTX_VERSION(major, minor) ((major)*100 + (minor))

struct ptxas_version {
    unsigned major;
    unsigned minor;
    unsigned patch;
};

int ptxas_version_compare(struct ptxas_version a, struct ptxas_version b);
/* From the text that `ptxas --version` prints, which ptxas, NVRTC, NVVM and newer cubins hold.
 * Zeros if it is not there. */
struct ptxas_version ptxas_version_in(struct bytes content);

struct release {
    unsigned major;
    unsigned minor;
    unsigned driver;
    unsigned ptx_version;
};

/* The first that reads this PTX; zeros if it is older than the table. */
struct release release_for_ptx(unsigned ptx_version);
/* The one that this driver came with, or the last before it. */
struct release release_of_driver(unsigned driver);
/* The oldest driver that loads a cubin from this major version of CUDA. */
unsigned driver_for_cuda(unsigned cuda_major);
/* Such as 570; 0 if there is none. A Jetson's counts as the desktop driver of its CUDA. */
unsigned driver_of_this_machine(struct pool *pool);

#endif
