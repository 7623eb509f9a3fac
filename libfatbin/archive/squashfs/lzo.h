/* LZO1X, the compression of enroot's images. libsquashfs leaves it out, since liblzo2 is under the
 * GPL. */
#ifndef ARCHIVE_SQUASHFS_LZO_H
#define ARCHIVE_SQUASHFS_LZO_H

#include <sqfs/compressor.h>

/* As sqfs_compressor_create, for LZO too. */
int squashfs_compressor_create(const sqfs_compressor_config_t *config, sqfs_compressor_t **made);

#endif
