"""What successive scans show together: the open ways, the things that move, and the walls left behind.

It is all plain functions over `core.elementwise`, which the simulator compiles and a robot calls.
"""
