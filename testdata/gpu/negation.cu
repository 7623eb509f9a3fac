// Some releases of ptxas fuse the two operations into one, and drop the negation.
extern "C" __global__ void k(int *p) {
    p[3] = max(max(-p[0], p[1]), p[2]);
}
