/* Reading the archive that a PyInstaller program carries. */
#ifndef ARCHIVE_PYINSTALLER_H
#define ARCHIVE_PYINSTALLER_H

#include "archive/member.h"

/* Whether one ends at or near the end of the bytes. */
bool pyinstaller_is_in(struct bytes stored);
bool pyinstaller_unpack(struct bytes stored, const struct unpacking *unpacking,
                        struct error *error);

#endif
