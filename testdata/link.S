/* A device link as nvcc lays it out on Windows. KERNEL and CALLEE name its members' fatbins, and its
 * own container is empty. */
    .section __nv_relfatbin, "dr"
    .balign 8
kernel:
    .incbin KERNEL
    .balign 8
callee:
    .incbin CALLEE

    .section .nv_fatbin, "dr"
    .balign 8
linked:
    .long 0xBA55ED50, 0x00100001, 0, 0

    .section __nv_module_id, "dr"
    .asciz "_kernel", "_callee", "def _callee", "def _kernel"

    .section .nvFatBinSegment, "dw"
    .balign 8
    .long 0x466243B1, 1
    .quad kernel, 0
    .long 0x466243B1, 1
    .quad callee, 0
    .globl wrapper
wrapper:
    .long 0x466243B1, 2
    .quad linked, 0
