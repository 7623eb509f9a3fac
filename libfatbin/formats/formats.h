/* The kinds of directory and archive. */
#ifndef FORMATS_FORMATS_H
#define FORMATS_FORMATS_H

#include "tree/format.h"

/* A Debian package is an ar archive too. */
#define DEBIAN_MAGIC "!<arch>\ndebian-binary"

extern const struct format image_layout_format;
extern const struct format image_index_format;
extern const struct format image_tar_format;
extern const struct format squashfs_format;
extern const struct format sif_format;
extern const struct format environment_format;
extern const struct format directory_format;
extern const struct format wheel_format;
extern const struct format conda_format;
extern const struct format zip_format;
extern const struct format tar_format;
extern const struct format ar_format;
extern const struct format thin_format;
extern const struct format compressed_format;
extern const struct format program_format;
extern const struct format unread_format;

/* In the order in which they are probed, the more particular first. */
#define ALL_FORMATS                                                                                \
    &image_layout_format, &image_index_format, &image_tar_format, &squashfs_format, &sif_format,   \
        &environment_format, &directory_format, &wheel_format, &conda_format, &zip_format,         \
        &ar_format, &thin_format, &tar_format, &compressed_format, &unread_format, &program_format

#endif
