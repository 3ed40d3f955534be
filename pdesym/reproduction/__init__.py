"""The protocols of the DDR-PINN and DDC-PINNs papers, and their runner."""
