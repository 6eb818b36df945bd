"""A user's own C++ and Verilog in a design: `IPModule` and `Intrinsic`."""
