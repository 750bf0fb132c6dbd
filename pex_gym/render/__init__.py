"""A software renderer in Numba. The camera frame has x right, y down and z forward."""
