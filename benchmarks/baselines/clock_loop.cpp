// The least that a test bench can do: clock a design until it is done. Every memory answers zero.
#include <cstdio>

#include "model.h"

double sc_time_stamp() { return 0; }

int main() {
    Vtop top;
    auto tick = [&] {
        top.ap_clk = 0;
        top.eval();
        top.ap_clk = 1;
        top.eval();
    };
    top.ap_rst = 1;
    tick();
    top.ap_rst = 0;
    top.ap_start = 1;
    long cycles = 0;
    for (; !top.ap_done; ++cycles) {
        tick();
        if (top.ap_ready) top.ap_start = 0;
    }
    std::printf("%ld\n", cycles);
}
