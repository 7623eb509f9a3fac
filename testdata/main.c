/* Makes an executable of a fixture. */
#include "spy.h"

int main(void) {
    run();
    return 0;
}
