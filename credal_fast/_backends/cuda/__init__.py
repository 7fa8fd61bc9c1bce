"""The CUDA backend.

`loading` finds the extension module, the driver and CuPy. `device` makes one call of the engine on arrays that are on
one device. `backend` implements the protocol over that, in the `chunks` that bound its device memory, once `selfcheck`
has compared the device with the CPU.
"""
