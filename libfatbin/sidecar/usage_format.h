/* The files of a record of use. docs/internals/formats.md has their layout. The sidecar library
 * writes some of them. */
#ifndef SIDECAR_USAGE_FORMAT_H
#define SIDECAR_USAGE_FORMAT_H

/* These give a process the record's directory, and the name at which its recorder listens. */
#define USAGE_VARIABLE "FATPATCH_RECORD"
#define USAGE_RECORDER_VARIABLE "FATPATCH_RECORDER"

#define USAGE_DATA "v1"
#define USAGE_RUNS USAGE_DATA "/runs"
#define USAGE_LIBRARY USAGE_DATA "/library"
/* Each file in these two is named by an image's hash, and has one of the endings. */
#define USAGE_GENERATED USAGE_DATA "/generated"
#define USAGE_TEXT_ENDING ".ptx"
#define USAGE_FATBIN_ENDING ".fatbin"
#define USAGE_UNSERVED USAGE_DATA "/unserved"
#define USAGE_JIT_OPTIONS_ENDING ".jit-options"
#define USAGE_LINKED_ENDING ".linked"

#endif
